package grant

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/internal/yamlfile"
)

// Set is a task's grants or a node's policy, ready for Judge. It never changes.
type Set struct {
	rules            []Rule
	byHost           map[string]*site // by host pattern
	deniedEverywhere site             // the deny lines for the host *
	named            []*line          // infer, source and image
	hasAPI, hasAuto  bool
}

// line is a rule, parsed.
type line struct {
	target
	rule   Rule
	kind   kind
	name   string // the pattern of an infer, source or image line
	api    string
	rate   Rate
	budget Budget  // zero without tokens
	bounds *bounds // nil without auto
	set    *Set
	index  int
}

// Compile checks and indexes rules. A set of none allows nothing.
func Compile(rules []Rule) (*Set, error) {
	set := &Set{rules: slices.Clone(rules), byHost: map[string]*site{}}
	addAPIToStoredPresets(set.rules)
	bounded := map[string]int{} // how many lines with auto each first key has
	for i, rule := range set.rules {
		l, err := compile(rule)
		if err != nil {
			return nil, fmt.Errorf("grant %d: %w", i+1, err)
		}
		l.index, set.rules[i].API, set.hasAPI = i, l.api, set.hasAPI || l.api != ""
		l.set = set
		if l.bounds != nil {
			bounded[rule.String()]++
			set.hasAuto, l.bounds.limit.Key = true, fmt.Sprint(bounded[rule.String()], " ", rule)
		}
		if l.kind.named() {
			set.named = append(set.named, l)
			continue
		}
		if set.byHost[l.host] == nil {
			set.byHost[l.host] = new(site)
		}
		set.byHost[l.host].add(l)
		if l.host == "*" && l.kind == kindDeny {
			set.deniedEverywhere.add(l)
		}
	}
	return set, nil
}

const firstKeys = "read, write, deny, tcp, websocket, infer, source and image"

func compile(rule Rule) (*line, error) {
	k, value, count := rule.head()
	if count == 0 {
		return nil, errors.New("a grant needs one of " + firstKeys +
			" (such as read: https://api.example.com/**; the keys after it take no -)")
	}
	if count > 1 {
		return nil, errors.New("a grant takes only one of " + firstKeys + " (start each with its own -)")
	}
	l := &line{rule: rule, kind: k, api: strings.ToLower(rule.API)}
	var err error
	if k.named() {
		l.name, err = value, checkNamePattern(k, value)
	} else {
		l.target, err = parseTarget(k, value)
	}
	if err != nil {
		return nil, yamlfile.At(fmt.Errorf("%s: %w", k, err), string(k))
	}
	if err := rule.checkOptions(k, l.scheme); err != nil {
		return nil, err
	}
	if rule.Rate != "" {
		if l.rate, err = parseRate(rule.Rate); err != nil {
			return nil, yamlfile.At(err, "rate")
		}
		l.rate.Key = rule.String() + " (rate " + strings.TrimSpace(rule.Rate) + ")"
	}
	if rule.Tokens != "" {
		if l.budget, err = parseBudget(rule); err != nil {
			return nil, yamlfile.At(err, "tokens")
		}
	}
	if rule.Auto != nil {
		if l.bounds, err = compileBounds(rule); err != nil {
			return nil, yamlfile.At(err, "auto")
		}
	}
	return l, nil
}

func parseRate(s string) (Rate, error) {
	number, period, _ := strings.Cut(strings.Replace(s, " per ", "/", 1), "/")
	count, err := strconv.ParseUint(strings.TrimSpace(number), 10, 31)
	per, periodErr := units.ParseDuration(period)
	if periodErr != nil {
		per, periodErr = units.ParseDuration("1" + period)
	}
	if err != nil || periodErr != nil || count == 0 || per == 0 {
		return Rate{}, fmt.Errorf("%q is not a rate (write a count and a period, such as 10/m or 100/12h)", clip(s))
	}
	return Rate{Count: int(count), Per: time.Duration(per)}, nil
}

// Rules returns the rules in their order.
func (s *Set) Rules() []Rule {
	if s == nil {
		return nil
	}
	return slices.Clone(s.rules)
}

// Raw reports whether a tcp line matches. Judge still decides on the connection.
func (s *Set) Raw(host string, port int) bool {
	r, err := Connection(host, port)
	return err == nil && slices.ContainsFunc(linesOf(s.sitesFor(r.Host)), func(l *line) bool { return l.kind == kindTCP && l.onOrigin(r) })
}

// SecretsOn lists the secrets of the lines whose host pattern matches a canonical host.
func (s *Set) SecretsOn(host string) (names []string) {
	for _, site := range s.sitesFor(host) {
		names = append(names, site.secrets...)
	}
	return names
}

// onOrigin reports whether scheme and port are the line's own.
func (l *line) onOrigin(r *Request) bool {
	return l.scheme == r.Scheme && (l.port == r.Port || l.port == anyPort)
}

// mayShareOrigin reports whether scheme and port may lead to the server that the line restricts.
func (l *line) mayShareOrigin(r *Request) bool {
	switch {
	case l.scheme == MQTT || r.Scheme == MQTT, l.kind == kindTCP || r.Scheme == "tcp" && l.kind != kindDeny:
		return l.onOrigin(r)
	case l.scheme == Postgres && r.IsHTTP(), l.scheme != Postgres && r.Scheme == Postgres && (l.kind != kindDeny || l.api != ""):
		return false
	case l.port == r.Port || l.port == anyPort:
		return true
	case l.port != defaultPort(l.scheme):
		return false
	}
	return r.Port == 80 || r.Port == 443 || l.kind == kindDeny && r.Scheme != "tcp"
}
