package config

import "testing"

func TestBrokers(t *testing.T) {
	c, err := Load(home(t, "brokers: {farm: {url: SSL://Broker.test, user: u, secret: P, ca: ca.pem}, "+
		"lab: {url: mqtt://lab.test, user: u, secret: P, plain_mqtt: true}}"))
	must(t, err)
	if b, err := c.Broker("farm"); err != nil || b.Host != "broker.test" || b.Port != 8883 || b.Roots == "" {
		t.Errorf("got %+v, %v", b, err)
	}
	for entry, want := range map[string]string{
		"Farm: {url: mqtt://a.test}":                     "lower case",
		"farm: {url: a.test}":                            "not a broker's address",
		"farm: {}":                                       "not a broker's address",
		`farm: {url: "mqtt://u:p@a.test"}`:               "give them as user and secret",
		"farm: {url: mqtt://a.test, user: u, secret: P}": "plain_mqtt: true",
		"farm: {url: mqtt://a.test, secret: P}":          "add user",
		"farm: {url: mqtt://a.test, ca: ca.pem}":         "use mqtts://",
		"farm: {url: mqtts://a.test, ca: hutch.yaml}":    "no PEM certificate",
	} {
		_, err := Load(home(t, "brokers: {"+entry+"}"))
		wantError(t, err, want)
	}
}
