package secret

import "testing"

func TestHideLeavesNoCredential(t *testing.T) {
	var b Blanker
	b.AddText("hunter2 & more")
	for text, want := range map[string]string{
		"login hunter2 & more failed":                                          "login *** failed",
		"get /?q=hunter2+%26+more":                                             "get /?q=***",
		`dial "mqtts://ada:s3cr@t@broker.lan:8883": refused`:                   `dial "mqtts://***@broker.lan:8883": refused`,
		"rtsp://ada:ab/cd@camera.lan/1":                                        "rtsp://***@camera.lan/1",
		"https://ghp_abc@github.com/a/b":                                       "https://***@github.com/a/b",
		"https://a.test/x?page=2&api_key=abc&Token=def b":                      "https://a.test/x?page=2&api_key=***&Token=*** b",
		"a -----BEGIN EC PRIVATE KEY-----\nAB\n-----END EC PRIVATE KEY----- b": "a *** b",
		"a -----BEGIN PRIVATE KEY-----\nAB, cut short":                         "a ***",
		"AGE-SECRET-KEY-1QQPZ and hutch1-eyJhZG1pbiI6IkFCQ0RFRkdISUpLTE1OT1BR": "*** and ***",
		"https://registry.test:8443/@scope/** and https://a.test/@ada":         "https://registry.test:8443/@scope/** and https://a.test/@ada",

		`/etc/hutch.yaml:3: address: "pw\"@a" is not a port (use 1 to 65535)`: `/etc/hutch.yaml:3: address: *** is not a port (use 1 to 65535)`,
		`problem="hutch.yaml:1: records takes a number, not \"pw\"" task=1`:   `problem="hutch.yaml:1: records takes a number, not ***" task=1`,
		`hutch.yaml:1: unknown anchor 'pw' referenced`:                        `hutch.yaml:1: unknown anchor *** referenced`,
		`hutch.yaml:1: unknown key "polcy" (did you mean "policy"?)`:          `hutch.yaml:1: unknown key "polcy" (did you mean "policy"?)`,
	} {
		if got := b.Hide(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}
