package retention

import (
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/hutch/hutch/vm/checkpoint"
)

const (
	// unusedTemplateLife is how long a template is kept that no task or checkpoint uses.
	unusedTemplateLife = 14 * 24 * time.Hour
	// mostUnusedTemplates is how many of those are kept.
	mostUnusedTemplates = 4
)

// TidyTemplates removes the unused templates that are too old or too many. The driver also ends any VM that has outlived the last node.
func (p *Pruner) TidyTemplates() {
	_, err := p.pruneTemplates(unusedTemplateLife)
	if err := errors.Join(err, p.evictTemplates(func(unused int) bool { return unused > mostUnusedTemplates })); err != nil {
		slog.Warn("remove old templates", "error", err)
	}
}

// evictTemplates removes those that nothing needs, the least recently used first, for as long as more says so.
func (p *Pruner) evictTemplates(more func(unused int) bool) error {
	lastUsed := map[string]time.Time{}
	_, err := p.Driver.Prune(func(template string, used time.Time) bool {
		lastUsed[template] = used
		return true
	})
	if err != nil || !more(len(lastUsed)) {
		return err
	}
	maps.DeleteFunc(lastUsed, func(template string, _ time.Time) bool { return p.pinned(template) })
	unused := slices.SortedFunc(maps.Keys(lastUsed), func(a, b string) int { return lastUsed[a].Compare(lastUsed[b]) })
	for ; len(unused) > 0 && err == nil && more(len(unused)); unused = unused[1:] {
		_, err = p.Driver.Prune(func(template string, _ time.Time) bool { return template != unused[0] || p.pinned(template) })
	}
	return err
}

// pruneTemplates removes those that no checkpoint pins and no task has used for life.
func (p *Pruner) pruneTemplates(life time.Duration) (int64, error) {
	return p.Driver.Prune(func(template string, lastUsed time.Time) bool {
		return life > 0 && time.Since(lastUsed) < life || p.pinned(template)
	})
}

// pinned reports whether a checkpoint needs a template. The answer is only sure under the driver's lock,
// after that has seen that no VM uses the template: no new pin can appear then.
func (p *Pruner) pinned(template string) bool {
	chains, err := p.Tasks.Chains()
	return err != nil || slices.ContainsFunc(chains, func(dir string) bool {
		infos, err := checkpoint.Chain(dir).List()
		return err != nil || slices.ContainsFunc(infos, func(info checkpoint.Info) bool { return info.Template == template })
	})
}
