package hub

import (
	"fmt"
	"log/slog"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/sync/desired"
	"github.com/hutch/hutch/sync/report"
)

// rollout is how far the newest version of a deployment has been let out.
type rollout struct {
	Serial   int64     `json:"serial"`
	Since    time.Time `json:"since,omitzero"` // from when its first nodes have all been well
	Released bool      `json:"released,omitempty"`
	Stopped  string    `json:"stopped,omitempty"` // why; only another version starts it again

	waitsFor string
}

// rolloutOf returns the stored state, judged anew by what the nodes say now.
func (ds *Deployments) rolloutOf(version desired.Statement, nodes []candidate, now time.Time) (stored, judged rollout) {
	d := version.Deployment
	if d.Rollout == nil {
		stored = rollout{Serial: version.Serial, Released: true}
		return stored, stored
	}
	if stored = get[rollout](ds.db, rollouts, d.Name); stored.Serial != version.Serial {
		stored = rollout{Serial: version.Serial}
	}
	if stored.Released || stored.Stopped != "" {
		return stored, stored
	}
	return stored, stored.judge(d, nodes, now)
}

// judge lets the version out once its first nodes have all run it well for the soak, and are online to say so.
func (r rollout) judge(d *desired.Deployment, nodes []candidate, now time.Time) rollout {
	var first int
	var behind, away []string
	for _, n := range nodes {
		if !d.GoesFirst(n.labels) {
			continue
		}
		first++
		switch p, _ := n.progress(d.Name); {
		case p.Serial == r.Serial && (p.State == report.Failed || p.State == report.Converged && p.Reason != ""):
			r.Stopped = n.Name + ": " + p.Reason
			return r
		case p.Serial != r.Serial, p.State != report.Converged, p.Untried:
			behind = append(behind, n.Name)
		case !n.online:
			away = append(away, n.Name)
		}
	}
	if first == 0 || len(behind) > 0 {
		r.Since = time.Time{}
	} else if r.Since.IsZero() || r.Since.After(now) { // the clock may have been set back
		r.Since = now.UTC()
	}
	switch end := r.Since.Add(time.Duration(d.Rollout.Soak)); {
	case first == 0:
		r.waitsFor = "none of its nodes has " + desired.FormatLabels(d.Rollout.First) + " (give one that, with hutch fleet label)"
	case len(behind) > 0:
		r.waitsFor = "waits for " + someOf(behind)
	case now.Before(end):
		r.waitsFor = "its first nodes run it until " + end.Format("2006-01-02 15:04:05 MST")
	case len(away) > 0:
		r.waitsFor = "waits for " + someOf(away) + " to come online"
	default:
		r.Released = true
	}
	return r
}

func someOf(names []string) string {
	const most = 3
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// advanceRollouts returns the state of each, as it is on disk.
func (ds *Deployments) advanceRollouts(set desired.Set, nodes []candidate, now time.Time) map[string]rollout {
	states := map[string]rollout{}
	for _, name := range set.Names() {
		version, _ := set.Latest(name)
		stored, judged := ds.rolloutOf(version, nodes, now)
		judged.waitsFor, states[name] = "", stored
		if judged == stored {
			continue
		}
		if err := ds.db.commit(func(tx *bolt.Tx) error { return rollouts.Put(tx, name, judged) }); err != nil {
			slog.Error("store a rollout", "deployment", name, "error", err)
			continue
		}
		if judged.Stopped != "" {
			slog.Warn("a rollout has stopped", "deployment", name, "cause", judged.Stopped)
		}
		states[name] = judged
		ds.db.changed.Raise()
	}
	return states
}
