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
	var heading page
	var effect string
	var tags []string
	switch size := count(len(t.Statements), "statement"); {
	case tried == nil:
		heading.linef("One transaction of %s, not tried.", size)
	case tried.MustRunAlone(t):
		heading.linef("One statement that runs outside any transaction, so it cannot be tried.")
	default:
		heading.linef("One transaction of %s, tried and rolled back.", size)
		heading.linef("A rollback does not undo the use of sequences, or what was done outside the database.")
		effect, tags = tried.Effect(), tried.Tags
		if tried.Failure != nil {
			heading.linef("It fails, and would change nothing: %s", brief(tried.Failure.Error()))
		}
	}
	var whole, cut page
	whole.add(heading.text.String())
	whole.transaction(t, tags)
	if whole.leftOut == 0 {
		return whole.preview(effect)
	}
	cut.add(heading.text.String())
	cut.overview(t.Statements)
	cut.transaction(t, tags)
	return cut.preview(effect)
}

// overview gives each different statement an equal share of the page, so that a long one cannot hide those after it.
func (p *page) overview(statements []pgwire.Statement) {
	var different []string
	times := map[string]int{}
	for _, s := range statements {
		sql := strings.TrimSpace(s.SQL)
		if times[sql] == 0 {
			different = append(different, sql)
		}
		times[sql]++
	}
	p.linef("It is too long to show whole. It has %s:", count(len(different), "different statement"))
	const leastShare = 60
	share := max(maxText/2/len(different), leastShare)
	for _, sql := range different {
		p.linef("  %d × %s", times[sql], text.Line(text.Clip(sql, share)))
	}
}

func (p *page) transaction(t pgwire.Transaction, tags []string) {
	for _, name := range slices.Sorted(maps.Keys(t.Options)) {
		p.linef("The session has %s = %s", text.Line(name), text.Line(t.Options[name]))
	}
	for _, setting := range t.Settings {
		p.linef("The session has:")
		p.quote(setting + "\n")
	}
	for i, s := range t.Statements {
		switch {
		case i >= len(tags):
			p.linef("\nStatement %d:", i+1)
		case s.Told != "" && s.Told != tags[i]:
			p.linef("\nStatement %d gave %s, though the task was told %s:", i+1, brief(tags[i]), brief(s.Told))
		default:
			p.linef("\nStatement %d gave %s:", i+1, brief(tags[i]))
		}
		p.quote(strings.TrimSpace(s.SQL) + "\n")
		for n, value := range s.Params {
			p.linef("  $%d = %s", n+1, text.Line(value.String()))
		}
	}
}
