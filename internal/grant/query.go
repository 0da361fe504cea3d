package grant

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

type parameter struct {
	name, value string // decoded
	folded      string // the name, as foldName gives it
}

// readQuery is a query as servers split it: at & alone, and at ; too.
type readQuery [2][]parameter

func splitQuery(query string, bare string) (q readQuery) {
	for i, separators := range []string{"&", "&;"} {
		for pair := range strings.FieldsFuncSeq(query, func(r rune) bool { return strings.ContainsRune(separators, r) }) {
			name, value, ok := strings.Cut(strings.ReplaceAll(pair, "+", " "), "=")
			name = decodeOnce(name)
			if !ok {
				value = bare
			}
			q[i] = append(q[i], parameter{name, decodeOnce(value), foldName(name)})
		}
	}
	return q
}

var nameSeparators = strings.NewReplacer(".", "_", " ", "_", "-", "_")

// foldName joins the spellings that web frameworks take for one parameter, such as A.b and a_b[].
func foldName(name string) string {
	return nameSeparators.Replace(foldCase(cutAt(strings.TrimLeft(name, " []"), "[]\x00")))
}

var overrideParameters = []string{"_method", "_httpmethod", "$httpmethod", "x_http_method_override", "x_http_method", "x_method_override"}

// overridesMethod reports whether a query or form asks the server for another method.
func overridesMethod(form string) bool {
	for pair := range strings.FieldsFuncSeq(form, func(r rune) bool { return r == '&' || r == ';' }) {
		name := decodeOnce(strings.ReplaceAll(cutAt(pair, "="), "+", " "))
		if slices.Contains(overrideParameters, foldName(name)) {
			return true
		}
	}
	return false
}

// queryPattern holds the parameters that a line requires. One without = may have any value.
type queryPattern readQuery

func parseQueryPattern(raw string) (queryPattern, error) {
	pattern := queryPattern(splitQuery(markStars(raw), star))
	unnamed := func(p parameter) bool { return p.name == "" || strings.Contains(p.name, star) }
	if strings.Contains(decodeOnce(raw), star) || slices.ContainsFunc(pattern[0], unnamed) {
		return pattern, errors.New("a query lists required parameters by name, as in ?state=open&label=* (leave it out to allow any query)")
	}
	return pattern, nil
}

// allows reports whether each required parameter is there, whichever repeat of it a server takes.
func (q queryPattern) allows(query readQuery) bool {
	for i, required := range q {
		for _, want := range required {
			if !slices.ContainsFunc(query[i], want.accepts) {
				return false
			}
			for _, got := range query[i] {
				if got.folded == want.folded && !slices.ContainsFunc(required, func(p parameter) bool { return p.accepts(got) }) {
					return false
				}
			}
		}
	}
	return true
}

func (p parameter) accepts(got parameter) bool {
	return got.name == p.name && matchText(p.value, got.value)
}

// mayMatch reports whether some server would find each required parameter.
func (q queryPattern) mayMatch(query readQuery) bool {
	for i, required := range q {
		missing := slices.ContainsFunc(required, func(want parameter) bool {
			return !slices.ContainsFunc(query[i], func(got parameter) bool {
				return got.folded == want.folded && matchText(foldCase(strings.TrimSpace(want.value)), foldCase(strings.TrimSpace(got.value)))
			})
		})
		if !missing {
			return true
		}
	}
	return false
}

var overridePart = regexp.MustCompile(`(?i)name\*?\s*=\s*"?(utf-8'')?[_.]method\b`)

// mayBeForm reports whether a web framework would look for a _method field in the body.
func (r *Request) mayBeForm() bool {
	contentType := r.header("Content-Type")
	return r.Method == "POST" && (contentType == "" || strings.Contains(contentType, "x-www-form-urlencoded") || strings.Contains(contentType, "multipart/"))
}

// formMayOverride reports whether the body has a _method field, or could hide one.
func (r *Request) formMayOverride() bool {
	if !r.mayBeForm() {
		return false
	}
	encoding := r.header("Content-Encoding")
	return r.BodyCut || encoding != "" && encoding != "identity" || overridesMethod(string(r.Body)) ||
		strings.Contains(r.header("Content-Type"), "multipart/") && overridePart.Match(r.Body)
}

// header joins a header's values, in lower case.
func (r *Request) header(name string) string {
	return strings.ToLower(strings.Join(r.Header[name], ","))
}
