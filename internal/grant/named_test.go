package grant

import (
	"strings"
	"testing"
)

func TestAModelOrSourceMustBeNamedByEverySide(t *testing.T) {
	for _, c := range []struct {
		grants, parent, policy string
		want                   Rule
		verdict, reason        string
	}{
		{"infer: ocr", "", "", Rule{Infer: "ocr"}, "read", ""},
		{`infer: "*"`, "infer: o*", "infer: ocr", Rule{Infer: "ocr"}, "read", ""},
		{"infer: ocr", "", "", Rule{Infer: "ocr2"}, "deny", "the task's grants"},
		{"infer: ocr", "", "", Rule{Source: "ocr"}, "deny", "the task's grants"},
		{"read: https://*/**", "", "", Rule{Infer: "ocr"}, "deny", "the task's grants"},
		{"source: camera", "", "read: https://*/**", Rule{Source: "camera"}, "deny policy", "the node's policy"},
		{"source: camera", "source: soil", "", Rule{Source: "camera"}, "deny", "a task that started this one"},
		{"image: ghcr.io/acme/*", `image: "*"`, `image: "*:1"`, Rule{Image: "ghcr.io/acme/a/b:1"}, "read", ""},
		{"image: tools", "", "", Rule{Image: "tools@sha256:ab"}, "deny", "the task's grants"},
		{"source: tools", "", "", Rule{Image: "tools"}, "deny", "the task's grants"},
		{"image: tools", "", "image: other", Rule{Image: "tools"}, "deny policy", "the node's policy"},
		{"image: tools", "image: other", "", Rule{Image: "tools"}, "deny", "a task that started this one"},
		{`source: "*"`, "", "", Rule{Source: "../etc"}, "deny malformed", "is not a name"},
	} {
		var policy *Set
		var ancestors []*Set
		if c.policy != "" {
			policy = setOf(t, c.policy)
		}
		if c.parent != "" {
			ancestors = []*Set{setOf(t, c.parent)}
		}
		if v := JudgeNamed(setOf(t, c.grants), policy, c.want, ancestors...); summary(v) != c.verdict || !strings.Contains(v.Reason, c.reason) {
			t.Errorf("%+v: got %s: %s", c, summary(v), v.Reason)
		}
	}
}

func TestNamedLinesWithinAPolicy(t *testing.T) {
	policy := setOf(t, "infer: yolo-* | source: camera")
	for line, inside := range map[[2]string]bool{
		{"yolo-n", ""}: true, {"*", ""}: true, {"*-n", ""}: true, {"", "cam*"}: true,
		{"ocr", ""}: false, {"ocr*", ""}: false, {"camera", ""}: false, {"", "soil"}: false,
	} {
		rule := Rule{Infer: line[0], Source: line[1]}
		if err := Within(policy, rule); (err == nil) != inside {
			t.Errorf("%s: got %v", rule, err)
		}
	}
}

func TestFaultyNamedAndDeviceLines(t *testing.T) {
	for line, want := range map[string]string{
		"infer: ocr, yolo":                        "one line for each",
		"source: /srv/camera":                     "from sources in hutch.yaml",
		"infer: ocr + secret: T":                  "means nothing on this line",
		"infer: ocr + source: camera":             "only one of",
		"read: https://a.test/ + expire: 1m":      "belongs on a write",
		"write: https://a.test/ + expire: 0":      "expire",
		"write: https://a.test/ + supersede: a b": "use one word",
		"read: mqtt://farm/a":                     "can only publish",
		"write: mqtt://farm":                      "there is no topic",
		"write: mqtt://farm/valves/#":             "** for any number",
		"write: mqtt://farm/+/set":                "* for one level",
		"write: mqtt://192.0.2.1:1883/a":          "its address goes under brokers",
		"write: mqtts://farm/a":                   "set under brokers",
		"write: POST mqtt://farm/a":               "no methods",
		"write: mqtt://farm/a + secret: T":        "under brokers",
	} {
		_, err := parseRules("- " + strings.ReplaceAll(line, " + ", "\n  "))
		wantError(t, line, err, want)
	}
}

func TestNewKeysSurviveYAML(t *testing.T) {
	for _, rule := range setOf(t, `infer: "*" | source: camera | write: mqtt://farm/a/* + expire: 90s + supersede: valve`).Rules() {
		again, err := parseRules(rule.YAML())
		if err != nil || again[0].String() != rule.String() || again[0].Expire != rule.Expire || again[0].Supersede != rule.Supersede {
			t.Errorf("%s came back as %+v, %v", rule.YAML(), again, err)
		}
	}
}
