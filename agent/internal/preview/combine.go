package preview

import (
	"fmt"
	"sort"
	"strings"

	"github.com/hutch/hutch/internal/text"
)

// Combine makes one preview of a plan's dry runs. Those that change nothing are only counted.
// If there is too little room, the longest are cut, so that none can push another off the page.
func Combine(writes []DryRun) Preview {
	var effects []string
	var shown []int
	for i, d := range writes {
		effects = append(effects, d.Effect)
		if !d.Unchanged {
			shown = append(shown, i)
		}
	}
	var p page
	p.add("A plan of " + count(len(writes), "write") + ".")
	if folded := len(writes) - len(shown); folded > 0 {
		p.add(fmt.Sprintf(" Not shown, for changing nothing: %d.", folded))
	}
	p.add("\n")
	const perWrite = 80 // for its number and the note of a cut
	share := largestShare(writes, shown, maxText-256-perWrite*len(shown))
	for _, minor := range []bool{false, true} {
		for _, i := range shown {
			if writes[i].Minor != minor {
				continue
			}
			whole := writes[i].Text
			kept := text.Clip(whole, share)
			p.linef("\n[%d] %s", i+1, strings.TrimSuffix(kept, "\n"))
			if len(kept) < len(whole) {
				p.linef("[cut: %d more bytes about this write are not shown]", len(whole)-len(kept))
			}
		}
	}
	return p.preview(hashOf(effects))
}

// largestShare is the length to which the texts must be cut to fit into room together.
func largestShare(writes []DryRun, shown []int, room int) int {
	return sort.Search(maxText, func(share int) bool {
		total := 0
		for _, i := range shown {
			total += min(len(writes[i].Text), share+1)
		}
		return total > room
	})
}

// Unrehearsed is a write that has no dry run, given the preview that it would have by itself.
func Unrehearsed(w Write, why string, alone Preview) DryRun {
	var p page
	p.linef("%s %s", w.Method, brief(w.URL.String()))
	p.linef("It was not rehearsed: %s. What follows takes no account of the writes before it.", why)
	p.quote(alone.Text)
	return DryRun{Preview: p.preview(alone.Effect), Impossible: why, Builds: true}
}
