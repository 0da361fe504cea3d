package api

import (
	"strings"
	"testing"
)

func TestAWSKeysInBothForms(t *testing.T) {
	for _, value := range []string{
		"\ufeffID:se/c+ret:to:ken=\r\n",
		"{\r\n \"Version\": 1, \"AccessKeyId\": \"ID\", \"SecretAccessKey\": \"se/c+ret\",\n" +
			" \"SessionToken\": \"to:ken=\", \"Expiration\": \"2027-01-01T00:00:00+00:00\"}",
	} {
		key, err := ParseAWSKey(CleanSecret([]byte(value)))
		if err != nil || key.ID != "ID" || key.Secret != "se/c+ret" || key.SessionToken != "to:ken=" {
			t.Errorf("%q: %v", value, err)
		}
	}
	s := Secret{Name: "K", Value: `{"AccessKeyId":"ID","SecretAccessKey":"s"}`, Hosts: []Binding{{Host: "a.test"}}}
	if err := s.Normalize(); err != nil || s.Value != "" || s.AWS == nil {
		t.Errorf("the JSON would be sent as a token: %v", err)
	}
}

func FuzzAWSKey(f *testing.F) {
	for _, value := range []string{"hunter2", "ID: hunter2", ":hunter2", `{"SecretAccessKey":"hunter2"`, `{"SecretAccessKey":"hunter2"}`, "ID,hunter2"} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		key, err := ParseAWSKey(SecretValue(value))
		if err != nil && err.Error() != errAWSForm.Error() ||
			err == nil && (key.Secret == "" || strings.ContainsAny(key.ID+string(key.SessionToken), "\r\n ")) {
			t.Errorf("%q: %v", value, err)
		}
	})
}
