package grant

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/protocol"
)

// Budget is a limit on the tokens that calls to one provider may take.
type Budget struct {
	Key    string // names the provider and the period, so that a count outlasts a change of its limit
	Tokens int64
	Per    time.Duration // 0 for the life of a task and its children
	Words  string        // the limit and its line, for people
	Side
}

var tokenAmount = regexp.MustCompile(`^(\d+(?:\.\d+)?|\d{1,3}(?:[,_]\d{3})+) *([kKmMGB]?)$`)

func parseBudget(r Rule) (Budget, error) {
	written := strings.TrimSpace(r.Tokens)
	amount, period, hasPeriod := strings.Cut(strings.Replace(written, " per ", "/", 1), "/")
	b := Budget{Words: fmt.Sprintf("tokens: %s on %q", written, clip(r.String()))}
	if parts := tokenAmount.FindStringSubmatch(strings.TrimSpace(amount)); parts != nil {
		number, _ := strconv.ParseFloat(strings.NewReplacer(",", "", "_", "").Replace(parts[1]), 64)
		number *= map[string]float64{"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "b": 1e9}[strings.ToLower(parts[2])]
		if parts[2] != "" || !strings.Contains(parts[1], ".") { // 200.000 may mean thousands
			b.Tokens = int64(min(number, 1e15) + 0.5)
		}
	}
	if hasPeriod {
		rate, _ := parseRate("1/" + period)
		b.Per = rate.Per
	}
	switch {
	case b.Tokens == 0 || hasPeriod && b.Per == 0:
		return b, fmt.Errorf("%q is not a number of tokens (write one such as 200k, or with a period, 1M/d)", clip(written))
	case hasPeriod && strings.HasSuffix(period, "M"):
		return b, fmt.Errorf("the last M of %q could be minutes or months (write m, or days as in 1M/30d)", clip(written))
	}
	b.Key = fmt.Sprint(r.Origin(), " ", b.Per)
	return b, nil
}

// limitsSpending reports whether the line's models or tokens bind every call to its origin. Bound to its own path, they could be dodged by another endpoint.
func (l *line) limitsSpending() bool {
	return l.kind != kindDeny && (l.rule.Models != nil || l.budget.Tokens > 0)
}

// providerAPI is that of any line which may judge the request, or "".
func (c scope) providerAPI() string {
	for _, lines := range [][]*line{c.spending, c.near} {
		if at := slices.IndexFunc(lines, func(l *line) bool { return protocol.IsProvider(l.api) }); at >= 0 {
			return lines[at].api
		}
	}
	return ""
}

// limitSpending adds the call and its budgets to a finding that allows it. It returns a reason if the lines' limits refuse the request.
func (c scope) limitSpending(f *finding) (refusal string) {
	api := c.providerAPI()
	if api == "" || c.Scheme == "tcp" {
		return ""
	}
	op := c.operation(api)
	f.call = op.Call
	switch {
	case len(c.spending) == 0:
		return ""
	case c.Upgrade != "", op.Problem != "", f.class == Read && op.Call == nil && op.Write:
		return fmt.Sprintf("%q limits models or tokens, and hutch cannot tell what this request takes", c.spending[0].rule)
	case op.Call == nil:
		return ""
	}
	var allowed []string
	for _, l := range c.spending {
		allowed = append(allowed, l.rule.Models...)
		if l.budget.Tokens > 0 && !op.Call.Free {
			f.budgets = append(f.budgets, l.budget)
		}
	}
	if op.Call.Deferred && len(f.budgets) > 0 {
		return "a batch or a call in the background reports no usage, so it cannot be held to " + f.budgets[0].Words
	}
	if allowed != nil && len(op.Call.Models) == 0 {
		return "it names no model, and models allows only " + clip(strings.Join(allowed, ", "))
	}
	for _, model := range op.Call.Models {
		if allowed != nil && !slices.ContainsFunc(allowed, func(glob string) bool { return matchGlob(glob, model) }) {
			return fmt.Sprintf("the model %.80q is not among models: %s", model, clip(strings.Join(allowed, ", ")))
		}
	}
	return ""
}

// deniesModel is for a deny line, so it ignores letter case.
func (l *line) deniesModel(op protocol.Operation) bool {
	return op.Call != nil && slices.ContainsFunc(l.rule.Models, func(glob string) bool {
		return slices.ContainsFunc(op.Call.Models, func(model string) bool { return matchGlob(foldCase(glob), foldCase(model)) })
	})
}
