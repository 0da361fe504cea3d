package protocol

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
)

var errQuery = errors.New("the URL's query has two readings (escape each ; and % in it)")

// checkQueryLacks returns an error if the URL has a parameter that a server
// might prefer to the body's key of the same name.
func checkQueryLacks(query string, keys ...string) error {
	params, err := url.ParseQuery(query)
	if err != nil {
		return errQuery
	}
	for name := range params {
		if oneOf(bareName(name), keys...) {
			return fmt.Errorf("the URL has %.40q, which competes with the body (send the operation in the body alone)", name)
		}
	}
	return nil
}

// bareName reduces the spellings that web frameworks accept for one name, such
// as Doc_ID and docId[], to one.
func bareName(name string) string {
	name, _, _ = strings.Cut(strings.TrimLeft(name, "["), "[")
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return -1
	}, strings.ToLower(strings.ToUpper(name)))
}
