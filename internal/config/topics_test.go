package config

import (
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/yamlfile"
)

func TestTopicSources(t *testing.T) {
	for keys, want := range map[string]string{
		"mqtt: 'mqtt://home/door/motion'":          "home door/motion",
		"mqtt: 'MQTT://Home/*/north%20bed/%2A/**'": "home +/north bed/*/#",
		"mqtt: 'mqtt://hom/door'":                  "hutch.yaml:3: source door: the node has no broker hom (did you mean home?)",
		"mqtt: 'mqtt://home:1883/door'":            "its address goes under brokers",
		"mqtt: 'mqtt://me:word@home/door'":         ":3: source door: it has a login",
		"mqtt: door/motion":                        "write mqtt://BROKER/TOPIC",
		"mqtt: 'mqtt://home'":                      "there is no topic",
		"mqtt: 'mqtt://home/door/#'":               "write * for one level",
		"mqtt: 'mqtt://home/door-*'":               "only whole levels",
		"mqtt: 'mqtt://home/**/state'":             "** at the end",
		"mqtt: 'mqtt://home/door', settle: 1s":     "give the task a cooldown",
		"mqtt: 'mqtt://home/door', file: door":     "exactly one of",
	} {
		c, err := parse("hutch.yaml", []byte("brokers: {home: {url: 'mqtt://localhost'}}\nsources:\n  door: {"+keys+"}"), readFile)
		if err != nil && !strings.Contains(err.Error(), want) || err == nil && c.Sources["door"].Broker+" "+c.Sources["door"].Filter != want {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}

func TestAFleetsSourceMayNameABrokerThatOnlyTheNodeHas(t *testing.T) {
	for brokers, valid := range map[string]bool{"": true, "brokers: {farm: {url: 'mqtt://localhost'}}": false} {
		file, err := yamlfile.Parse("nodes.yaml", []byte("sources: {door: {mqtt: 'mqtt://home/door'}}\n"+brokers))
		must(t, err)
		if _, _, err := Portable(file, t.TempDir()); (err == nil) != valid {
			t.Errorf("with %q: %v", brokers, err)
		}
	}
}
