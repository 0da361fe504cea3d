package grant

import (
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var awkwardPath = rapid.Custom(func(t *rapid.T) string {
	pieces := strings.Split(`/ / / a A x . .. * ** ; : %2f %2F %2e %25 %5c %3f %3b %20 %2A \ é { ' .git /info/refs /git-upload-pack`, " ")
	return "/" + strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 7).Draw(t, "pieces"), "")
})

// check runs a property on fixed seeds, so that a failure always repeats.
func check(t *testing.T, property func(*rapid.T) error) {
	t.Helper()
	outcomes := rapid.Custom(func(t *rapid.T) [1]error { return [1]error{property(t)} })
	for seed := range 3000 {
		if err := outcomes.Example(seed)[0]; err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func drawRequest(t *rapid.T, prefix string) *Request {
	method := rapid.SampledFrom([]string{"GET", "HEAD", "POST", "DELETE", "PROPFIND"}).Draw(t, "method")
	query := rapid.SampledFrom([]string{"", "?a=*", "?service=git-upload-pack", "?service=git-receive-pack"}).Draw(t, "query")
	r, _ := Canonical(method, prefix+awkwardPath.Draw(t, "path")+query, nil)
	return r
}

func TestCanonicalFormIsFixedAndSentVerbatim(t *testing.T) {
	check(t, func(t *rapid.T) error {
		r := drawRequest(t, "https://a.test")
		if r == nil {
			return nil
		}
		again, err := Canonical(r.Method, r.URL(), nil)
		parsed, parseErr := url.Parse(r.URL())
		if err != nil || parseErr != nil || again.URL() != r.URL() || parsed.String() != r.URL() {
			return fmt.Errorf("%s became %+v and %s", r.URL(), again, parsed)
		}
		return nil
	})
}

func TestASuggestionAllowsItsRequest(t *testing.T) {
	check(t, func(t *rapid.T) error {
		r := drawRequest(t, rapid.SampledFrom([]string{"https://a.test", "http://[2001:db8::1]:81"}).Draw(t, "origin"))
		if r == nil {
			return nil
		}
		suggested := Judge(new(Set), nil, r).Suggest
		if suggested == nil {
			return fmt.Errorf("no suggestion for %s %s", r.Method, r.URL())
		}
		rules, err := parseRules(suggested.YAML())
		if err != nil {
			return err
		}
		set, err := Compile(rules)
		if v := Judge(set, set, r); err != nil || v.Class == Deny {
			return fmt.Errorf("%s does not allow %s %s: %s", suggested, r.Method, r.URL(), v.Reason)
		}
		return nil
	})
}

// The standard library's decoding and cleaning stand for a server's.
func TestAnAllowedPathStaysInsideItsGrant(t *testing.T) {
	set := setOf(t, "read: https://a.test/pub/** | deny: https://a.test/pub/x/**")
	check(t, func(t *rapid.T) error {
		r := drawRequest(t, "https://a.test/pub")
		if r == nil || Judge(set, nil, r).Class == Deny {
			return nil
		}
		for seen, depth := r.Path, 0; seen != "" && depth < 3; depth++ {
			for _, spelling := range []string{seen, strings.ReplaceAll(seen, `\`, "/")} {
				if clean := path.Clean(spelling) + "/"; !strings.HasPrefix(clean, "/pub/") || strings.HasPrefix(clean, "/pub/x/") {
					return fmt.Errorf("%s is allowed and reaches %s", r.Path, clean)
				}
			}
			seen, _ = url.PathUnescape(seen)
		}
		return nil
	})
}

func TestTheIndexMissesNoLine(t *testing.T) {
	near := 0
	check(t, func(t *rapid.T) error {
		r := drawRequest(t, "https://a.test")
		if r == nil {
			return nil
		}
		s, lines := newSubject(r), new(site)
		for i := range 12 {
			rule := Rule{Deny: "https://a.test" + awkwardPath.Draw(t, "pattern") + rapid.SampledFrom([]string{"", "/**"}).Draw(t, "end")}
			if l, err := compile(rule); err == nil {
				l.index = i
				lines.add(l)
			}
		}
		candidates := lines.appendCandidates(nil, s)
		for _, l := range lines.lines {
			if l.mayMatch(s, true) {
				near++
				if !slices.Contains(candidates, l) {
					return fmt.Errorf("%s is near %s, and not among its candidates", l.rule, r.Path)
				}
			}
		}
		return nil
	})
	if near < 1000 {
		t.Errorf("only %d lines were near their request", near)
	}
}

func BenchmarkJudge(b *testing.B) {
	var lines []string
	for i := range 1000 {
		lines = append(lines, fmt.Sprintf("read: https://h7.test/repos/r%d/**", i))
	}
	set, r := setOf(b, strings.Join(lines, " | ")), row{request: "GET https://h7.test/repos/r907/issues/1"}.build(b)
	for b.Loop() {
		if Judge(set, set, r).Class != Read {
			b.Fatal("not a read")
		}
	}
}
