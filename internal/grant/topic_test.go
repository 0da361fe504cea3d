package grant

import "testing"

func TestPublishes(t *testing.T) {
	judgeRows(t, "write: mqtt://farm/valves/*/set | write: mqtt://home/** | deny: mqtt://home/locks/** | write: mqtt://farm//odd%20one | deny: https://home",
		row{request: "POST http://mqtt.hutch/farm/valves/3/set", want: "write 1"},
		row{request: "POST https://MQTT.hutch:443/Farm/valves%2f3/set", want: "write 1"},
		row{request: "POST mqtt://farm//odd%20one", want: "write 1"},
		row{request: "POST mqtt://farm/valves/3%2f4/set", want: "deny", suggest: "write: mqtt://farm/valves/3/4/set"},
		row{request: "POST mqtt://farm/Valves/3/set", want: "deny", reason: "letter case"},
		row{request: "POST mqtt://farm/a*", want: "deny", suggest: "write: mqtt://farm/a%2A"},
		row{request: "POST mqtt://home/lamp", want: "write 1"},
		row{request: "POST mqtt://home/Locks/front", want: "deny", reason: "deny: mqtt://home/locks/**"},
		row{request: "POST mqtt://home/$CONTROL/x", want: "deny", reason: "starts with $", suggest: "write: mqtt://home/$CONTROL/x"},
		row{request: "POST http://farm/valves/3/set", want: "deny"},
		row{request: "POST mqtt://home/lamp", policy: "write: https://*/**", want: "deny policy"},
		row{request: "POST mqtt://home/lamp", policy: "write: mqtt://*/lamp + approvers: 0", want: "write 0"},
	)
}

func TestFaultyPublishes(t *testing.T) {
	for place, want := range map[string]string{
		"": "BROKER/TOPIC", "/farm": "no topic", "/farm/a/+": "subscribing", "/farm/%23": "subscribing",
		"/farm/a?retain=1": "never retained", "/farm/a%00": "printable", "/farm/%ff": "UTF-8", "/farm/100%": "%25",
	} {
		_, err := Canonical("POST", "http://mqtt.hutch"+place, nil)
		wantError(t, place, err, want)
	}
	_, err := Canonical("GET", "http://mqtt.hutch/farm/a", nil)
	wantError(t, "GET", err, "a publish is a POST")
}
