package api

import (
	"encoding/json"
	"errors"
	"regexp"
	"strings"
	"time"
)

// AWSKey signs requests with SigV4.
type AWSKey struct {
	ID           string      `json:"key_id"`
	Secret       SecretValue `json:"secret"`
	SessionToken SecretValue `json:"session_token,omitempty"`
	Expires      time.Time   `json:"expires,omitzero"`
}

var errAWSForm = errors.New("an AWS key is KEY_ID:SECRET, KEY_ID:SECRET:SESSION_TOKEN, or the JSON of credential_process")

// isAWSJSON finds the JSON of credential_process. Taken for a token, it would be sent in a header.
func isAWSJSON(value SecretValue) bool {
	return strings.HasPrefix(string(value), "{") && strings.Contains(strings.ToLower(string(value)), `"secretaccesskey"`)
}

// ParseAWSKey reads a key in either form. No error repeats any of it.
func ParseAWSKey(value SecretValue) (*AWSKey, error) {
	var read struct {
		AccessKeyID                   string
		SecretAccessKey, SessionToken SecretValue
		Expiration                    time.Time
	}
	if !isAWSJSON(value) {
		parts := append(strings.SplitN(string(value), ":", 3), "", "")
		read.AccessKeyID, read.SecretAccessKey, read.SessionToken = parts[0], SecretValue(parts[1]), SecretValue(parts[2])
	} else if json.Unmarshal([]byte(value), &read) != nil {
		return nil, errAWSForm
	}
	key := &AWSKey{read.AccessKeyID, read.SecretAccessKey, read.SessionToken, read.Expiration}
	return key, key.check()
}

var awsKeyID = regexp.MustCompile(`^[\w.@+-]{1,128}$`)

func (k *AWSKey) check() error {
	isUnprintable := func(r rune) bool { return r <= ' ' || r > '~' }
	both := string(k.Secret + k.SessionToken)
	if !awsKeyID.MatchString(k.ID) || k.Secret == "" || len(both) > MaxSecret || strings.ContainsFunc(both, isUnprintable) {
		return errAWSForm
	}
	return nil
}
