package cli

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
)

// auditFilter has the flags that pick records, on a node and at a hub alike.
type auditFilter struct {
	query audit.Query
	name  string
}

func (f *auditFilter) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.query.Task, "task", "", "only this task's records, by id, the start of that, or the name of the latest")
	flags.StringVar(&f.name, "name", "", "only those of the tasks with this name, such as all runs of a schedule")
	flags.StringVar(&f.query.Text, "text", "", "only those with all these `words`, in their text, ids or task's name")
	flags.StringVar(&f.query.Kind, "kind", "", "only those of this kind")
	flags.StringVar(&f.query.Verdict, "verdict", "", "only those with this verdict: read, write, approve or deny")
	flags.BoolVar(&f.query.Writes, "writes", false, "only those about writes")
	flags.BoolVar(&f.query.Denied, "denied", false, "only refusals and denials")
	flags.Func("since", "only those since this `time`: an age such as 2h, or a date such as 2026-05-01", func(given string) (err error) {
		f.query.Since, err = audit.ParseSince(given, time.Now())
		return err
	})
	cmd.MarkFlagsMutuallyExclusive("task", "name")
}

// resolve returns the query, with the task that the node or hub knows under --task. One that was pruned is still found in the log.
func (f *auditFilter) resolve(find func(task string) (api.Task, error)) (audit.Query, error) {
	q := f.query
	if q.Task != "" {
		if found, err := find(q.Task); err == nil {
			if found.Name == q.Task {
				say("this is task %s, the latest of that name (--name has them all)", found.ID)
			}
			q.Task = found.ID
		}
	}
	q.Task = cmp.Or(q.Task, f.name)
	return q, q.Check()
}

// hubQuery leaves out what is not set, since an earlier hub refuses a parameter that it does not know.
func hubQuery(node string, q audit.Query) url.Values {
	values := url.Values{"node": {node}, "task": {q.Task}, "kind": {q.Kind}, "verdict": {q.Verdict}, "text": {q.Text}}
	if !q.Since.IsZero() {
		values.Set("since", q.Since.UTC().Format(time.RFC3339Nano))
	}
	if q.Writes {
		values.Set("writes", "1")
	}
	if q.Denied {
		values.Set("denied", "1")
	}
	return values
}

// storedNames asks the node for its tasks when a search first needs a name. Where that fails, the log has the names too.
func storedNames(ctx context.Context, node *api.Client) audit.Names {
	names := sync.OnceValue(func() map[string]string {
		tasks, _ := call[[]api.Task](ctx, node, http.MethodGet, "/tasks?last=10000", nil)
		byID := map[string]string{}
		for _, t := range tasks {
			byID[t.ID] = t.Name
		}
		return byID
	})
	return audit.Names{Stored: func(id string) (string, bool) {
		name, found := names()[id]
		return name, found
	}}
}
