package preview

import (
	"maps"
	"slices"
	"strings"

	"github.com/hutch/hutch/agent/internal/postgres"
	"github.com/hutch/hutch/internal/pgwire"
	"github.com/hutch/hutch/internal/text"
)

// SQL shows a transaction. tried is what it did in a run that was rolled back, or nil if there was none.
func SQL(t pgwire.Transaction, tried *postgres.Report) Preview {
	var p page
	effect := ""
	switch size := count(len(t.Statements), "statement"); {
	case tried == nil:
		p.linef("One transaction of %s, not tried.", size)
	case tried.MustRunAlone(t):
		p.linef("One statement that runs outside any transaction, so it cannot be tried.")
		tried = nil
	default:
		p.linef("One transaction of %s, tried and rolled back.", size)
		effect = tried.Effect()
		if tried.Failure != nil {
			p.linef("It fails, and would change nothing: %s", brief(tried.Failure.Error()))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(t.Options)) {
		p.linef("The session has %s = %s", brief(name), brief(t.Options[name]))
	}
	for _, setting := range t.Settings {
		p.linef("The session has:")
		p.quote(setting + "\n")
	}
	for i, s := range t.Statements {
		if tried != nil && i < len(tried.Tags) {
			p.linef("\nStatement %d gave %s:", i+1, brief(tried.Tags[i]))
		} else {
			p.linef("\nStatement %d:", i+1)
		}
		p.quote(strings.TrimSpace(s.SQL) + "\n")
		for n, value := range s.Params {
			p.linef("  $%d = %s", n+1, text.Line(value.String()))
		}
	}
	return p.preview(effect)
}
