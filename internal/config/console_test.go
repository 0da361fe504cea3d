package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestConsoleSection(t *testing.T) {
	for _, c := range []struct{ section, want string }{
		{`{listen: 8080}`, "[127.0.0.1:8080 ]"},
		{`{listen: "LocalHost:8080"}`, "[127.0.0.1:8080 ]"},
		{`{listen: "[::1]:8080"}`, "[[::1]:8080 ]"},
		{`{listen: ":8443", tls: {cert: c.pem, key: k.pem}}`, "[:8443 ]"},
		{`{public_url: "HTTPS://Pi.Test:443/hutch"}`, "[127.0.0.1:7420 https://pi.test/hutch/]"},
		{`{webhooks: [{url: "https://a.test/x", format: Slack}]}`, "[ ]"},
		{`{webhooks: [{url: "https://a.test/x", format: json, kinds: Task}]}`, "[ ]"},
		{`{webhooks: [{url: "https://a.test/s3cret", format: json, kinds: [task, problem]}]}`, `hutch.yaml:1: unknown kind "problem" (did you mean problems?)`},
		{`{webhooks: [{url: "https://a.test/x", format: json, kinds: [Expiring], before: 5m, digest: 0}]}`, "[ ]"},
		{`{webhooks: [{url: "https://a.test/s3cret", format: json, before: 5m}]}`, "add kinds: [expiring]"},
		{`{webhooks: [{url: "https://a.test/s3cret", format: json, digest: 5}]}`, "has no unit"},
		{`{listen: ":8080"}`, "without TLS"},
		{`{listen: "192.0.2.1:8080"}`, "without TLS"},
		{`{listen: "http://127.0.0.1:8080"}`, "not an address with a port"},
		{`{listen: 70000}`, "not an address with a port"},
		{`{tls: {cert: c.pem}}`, "both cert and key"},
		{`{public_url: "http://pi.test"}`, "not an https URL"},
		{`{public_url: pi.test}`, "not an https URL"},
		{`{webhooks: [{url: "https://a.test/s3cret"}]}`, "needs a format"},
		{`{webhooks: [{url: "https://a.test/s3cret", format: slak}]}`, "slack"},
		{`{webhooks: [{url: "http://a.test/s3cret", format: ntfy, token_file: t}]}`, "without TLS"},
		{`{webhooks: [{url: "a.test/s3cret", format: ntfy}]}`, "starts with https://"},
	} {
		cfg, err := parse("hutch.yaml", []byte("console: "+c.section), readFile)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint([]string{cfg.Console.Listen, cfg.Console.PublicURL})
		}
		if !strings.Contains(got, c.want) || strings.Contains(got, "s3cret") {
			t.Errorf("%s: got %s, want %s", c.section, got, c.want)
		}
	}
}
