package httpapi

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/hutch/hutch/internal/text"
)

// Type is the kind of value that a parameter of a query takes.
type Type int

// The types. Only Texts and Labels may be given more than once.
const (
	Text   Type = iota
	Flag        // true or false
	Number      // whole, and not negative
	Texts
	Labels // each KEY=VALUE
)

// Parameters are those that a route's query may have, by name.
type Parameters map[string]Type

// Check refuses a query with a parameter or a value that would otherwise be ignored. An empty value counts as none.
func (ps Parameters) Check(rawQuery string) error {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return Errorf(http.StatusBadRequest, "the query is malformed: %w (%s)", err, ps.hint())
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		kind, known := ps[name]
		switch {
		case !known:
			return Errorf(http.StatusBadRequest, "unknown parameter %q (%s)", text.Clip(name, 100), ps.hint())
		case len(query[name]) > 1 && kind != Texts && kind != Labels:
			return Errorf(http.StatusBadRequest, "the parameter %s is given %d times, and takes one value", name, len(query[name]))
		}
		for _, value := range query[name] {
			if want := kind.mismatch(value); want != "" && value != "" {
				return Errorf(http.StatusBadRequest, "the parameter %s takes %s, not %q", name, want, text.Clip(value, 100))
			}
		}
	}
	return nil
}

func (ps Parameters) hint() string {
	return "this route takes " + cmp.Or(strings.Join(slices.Sorted(maps.Keys(ps)), ", "), "no parameters")
}

// mismatch says what the type takes, or nothing if the value is of the type.
func (t Type) mismatch(value string) string {
	switch t {
	case Flag:
		if _, err := strconv.ParseBool(value); err != nil {
			return "true or false"
		}
	case Number:
		if n, err := strconv.ParseInt(value, 10, 64); err != nil || n < 0 {
			return "a whole number from 0"
		}
	case Labels:
		if !strings.Contains(value, "=") {
			return "KEY=VALUE"
		}
	case Text, Texts:
	}
	return ""
}
