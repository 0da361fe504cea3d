package cli

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/sync/operator"
)

var errIDsAndFilters = errors.New("give ids or filters, not both")

// proposalFilter picks the proposals that fit every flag that is set.
type proposalFilter struct {
	node, task, method, url, key, olderThan string
	labels                                  []string
}

func (f *proposalFilter) add(cmd *cobra.Command, fleet bool) {
	define := func(value *string, name, usage string) {
		// An unset shell variable must not widen what is approved.
		cmd.Flags().Func(name, usage, func(given string) error {
			if given == "" || *value != "" {
				return errors.New("give a filter once, and not empty")
			}
			*value = given
			return nil
		})
	}
	if fleet {
		define(&f.node, "node", "only those of this `node`; * is any text")
		cmd.Flags().Func("label", "only those of nodes with this `KEY=VALUE`", func(given string) error {
			f.labels = append(f.labels, given)
			_, err := operator.Choice{Labels: f.labels}.Query()
			return err
		})
	}
	define(&f.task, "task", "only those of this `task`, by id or name; * is any text")
	define(&f.method, "method", "only those with this `method`")
	define(&f.url, "url", "only those for this `URL`; * is any text")
	define(&f.key, "supersede", "only those with this supersede `key`; * is any text")
	define(&f.olderThan, "older-than", "only those that have waited this `long`, such as 2h")
}

func (f *proposalFilter) set() bool { return f.setBesideLabels() || len(f.labels) > 0 }

func (f *proposalFilter) setBesideLabels() bool {
	return f.node+f.task+f.method+f.url+f.key+f.olderThan != ""
}

func (f *proposalFilter) list(ctx context.Context, box inbox, which allFlags) (matches []api.Proposal, err error) {
	var least units.Duration
	if f.olderThan != "" {
		if least, err = units.ParseDuration(f.olderThan); err != nil {
			return nil, fmt.Errorf("--older-than: %w", err)
		}
	}
	proposals, err := box.list(ctx, which)
	if err == nil && len(f.labels) > 0 {
		var nodes []operator.Node
		nodes, err = labelled(ctx, f.labels)
		proposals = slices.DeleteFunc(proposals, func(p api.Proposal) bool {
			return !slices.ContainsFunc(nodes, func(n operator.Node) bool { return n.Name == p.Node })
		})
	}
	node, task, method, url, key := fitting(f.node), fitting(f.task), fitting(strings.ToUpper(f.method)), fitting(f.url), fitting(f.key)
	matches = []api.Proposal{}
	for _, p := range proposals {
		if node(p.Node) && task(p.Task, p.TaskName) && method(p.Method) && url(p.URL) && key(p.Supersede...) &&
			(least == 0 || time.Since(p.Created) >= time.Duration(least)) {
			matches = append(matches, p)
		}
	}
	return matches, err
}

// fitting returns a test of whether any value fits a pattern. No pattern asks for nothing.
func fitting(pattern string) func(values ...string) bool {
	whole, err := regexp.Compile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$")
	return func(values ...string) bool {
		return pattern == "" || err == nil && slices.ContainsFunc(values, whole.MatchString)
	}
}
