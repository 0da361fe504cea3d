package node

import (
	"errors"
	"log/slog"
	"maps"
	"math/bits"
	"slices"
	"time"

	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/vm/checkpoint"
)

const (
	// unusedTemplateLife is how long a template is kept that no task or checkpoint uses.
	unusedTemplateLife = 14 * 24 * time.Hour
	// mostUnusedTemplates is how many of those are kept.
	mostUnusedTemplates = 4
)

// sizeClass rounds up to one of four sizes in each doubling, so that tasks of about one size share a template.
// It goes no higher than most, unless size does.
func sizeClass(size, most units.Size) units.Size {
	step := units.Size(1) << max(bits.Len64(uint64(size))-3, 0)
	return max(size, min((size+step-1)/step*step, most))
}

// claimTemplate is called before a template is booted. A child's counts against its tree, since a guest chose its size.
func (r *run) claimTemplate(bytes int64) error {
	n := r.node
	if len(n.snapshot(r.job).Ancestors) == 0 {
		account := n.diskAccount("")
		account.Reclaim = func(short, _ int64) { n.reclaim(short, func(*record) bool { return true }) } // nothing runs without it
		return account.Claim(bytes, space.All)
	}
	if err := r.shares.disk.Claim(bytes, space.Half); err != nil {
		return err
	}
	n.note(r.job, func(stored *record) { stored.TemplateBytes += bytes })
	return nil
}

func (n *Node) tidyTemplates() {
	_, err := n.pruneTemplates(unusedTemplateLife)
	if err := errors.Join(err, n.evictTemplates(func(unused int) bool { return unused > mostUnusedTemplates })); err != nil {
		slog.Warn("remove old templates", "error", err)
	}
}

// evictTemplates removes those that nothing needs, the least recently used first, for as long as more says so.
func (n *Node) evictTemplates(more func(unused int) bool) error {
	lastUsed := map[string]time.Time{}
	_, err := n.driver.Prune(func(template string, used time.Time) bool {
		lastUsed[template] = used
		return true
	})
	if err != nil || !more(len(lastUsed)) {
		return err
	}
	maps.DeleteFunc(lastUsed, func(template string, _ time.Time) bool { return n.pinned(template) })
	unused := slices.SortedFunc(maps.Keys(lastUsed), func(a, b string) int { return lastUsed[a].Compare(lastUsed[b]) })
	for ; len(unused) > 0 && err == nil && more(len(unused)); unused = unused[1:] {
		_, err = n.driver.Prune(func(template string, _ time.Time) bool { return template != unused[0] || n.pinned(template) })
	}
	return err
}

// pruneTemplates removes those that no checkpoint pins and no task has used for life.
func (n *Node) pruneTemplates(life time.Duration) (int64, error) {
	return n.driver.Prune(func(template string, lastUsed time.Time) bool {
		return life > 0 && time.Since(lastUsed) < life || n.pinned(template)
	})
}

// pinned reports whether a checkpoint needs a template. The answer is only sure under the driver's lock,
// after that has seen that no VM uses the template: no new pin can appear then.
func (n *Node) pinned(template string) bool {
	chains, err := n.chains()
	return err != nil || slices.ContainsFunc(chains, func(dir string) bool {
		infos, err := checkpoint.Chain(dir).List()
		return err != nil || slices.ContainsFunc(infos, func(info checkpoint.Info) bool { return info.Template == template })
	})
}
