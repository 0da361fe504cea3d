package runner

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/hutch/hutch/agent/internal/gate"
	"github.com/hutch/hutch/agent/internal/source"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/vm/channel"
)

// sourcesDir is in the task's own folder.
const sourcesDir = "sources"

type sourceCopy struct {
	name string
	*source.Copy
	leftOut error // why there is no copy
}

// Matching returns the known names that a grant's pattern fits. It is an error if there is none.
func Matching(pattern, what string, known []string) (names []string, err error) {
	for _, name := range known {
		if fits, _ := path.Match(pattern, name); fits {
			names = append(names, name)
		}
	}
	switch {
	case len(names) > 0:
		return names, nil
	case len(known) == 0:
		return nil, fmt.Errorf("this node has no %s %s (add it to %[1]ss in hutch.yaml)", what, pattern)
	}
	return nil, fmt.Errorf("this node has no %s %s (%s)", what, pattern, text.Hint(pattern, known))
}

// grantedSources names the task's sources. A pattern leaves out those that are refused, unless all are.
func (r *Run) grantedSources(stored *taskstore.Record) (granted []string, err error) {
	may, err := stored.GateTask(r.spec, nil)
	if err != nil {
		return nil, err
	}
	for _, rule := range may.Grants.Rules() {
		if rule.Source == "" {
			continue
		}
		names, err := Matching(rule.Source, "source", slices.Sorted(maps.Keys(r.cfg.Sources)))
		names = slices.DeleteFunc(names, func(name string) bool {
			err = may.CheckNamed(r.cfg, grant.Rule{Source: name})
			return err != nil
		})
		if len(names) == 0 {
			if refusal, ok := errors.AsType[*gate.NotGranted](err); ok && refusal.Hint != nil {
				r.Refused(*refusal.Hint)
			}
			return nil, fmt.Errorf("source %s: %w", rule.Source, err)
		}
		granted = append(granted, names...)
	}
	slices.Sort(granted)
	return slices.Compact(granted), nil
}

// takeSources copies the task's sources. Together they may not pass what its VM could hold.
func (r *Run) takeSources(stored *taskstore.Record) error {
	r.dropSources()
	names, err := r.grantedSources(stored)
	if err != nil {
		return err
	}
	room := r.spec.Memory + r.spec.Disk
	for _, name := range names {
		limit := source.Limit{Size: r.cfg.Limits.Source, Remedy: "limits.source in hutch.yaml"}
		if room < limit.Size {
			limit = source.Limit{Size: room, Remedy: "raise memory: or give a disk:"}
		}
		// A source that can start the task, and has not, may have nothing yet.
		optional := slices.Contains(r.spec.On, name) && (stored.Change == nil || stored.Change.Source != name)
		switch taken, err := r.takeSource(name, stored.Change, optional, limit); {
		case err == nil:
			r.sources, room = append(r.sources, sourceCopy{name: name, Copy: taken}), room-units.Size(taken.Size)
		case optional && r.ctx.Err() == nil:
			r.sources = append(r.sources, sourceCopy{name: name, leftOut: err})
		default:
			return fmt.Errorf("source %s: %w", name, err)
		}
	}
	return nil
}

func (r *Run) takeSource(name string, cause *source.Change, optional bool, limit source.Limit) (*source.Copy, error) {
	switch s := r.cfg.Sources[name]; {
	case cause != nil && cause.Source == name:
		return cause.Copy(r.ctx, s, limit)
	case s.MQTT == "":
		taken, err := source.Take(r.ctx, s, string(r.runner.Home), limit)
		return taken, r.withoutCredentials(err)
	case optional:
		return r.runner.Sources.LastMessage(r.ctx, name, s, 0, limit)
	default:
		return r.runner.Sources.LastMessage(r.ctx, name, s, time.Duration(s.Timeout), limit)
	}
}

// changeEnv tells a task which change has started it.
func (r *Run) changeEnv() []string {
	change := r.task.Snapshot().Change
	switch {
	case change == nil:
		return nil
	case change.Topic == "":
		return []string{"HUTCH_SOURCE=" + change.Source}
	}
	return []string{"HUTCH_SOURCE=" + change.Source, "HUTCH_TOPIC=" + change.Topic}
}

func (r *Run) auditSources(tx *audit.Tx, _ *taskstore.Record) error {
	for _, s := range r.sources {
		if s.leftOut != nil {
			continue
		}
		tx.Record(audit.Record{
			Kind: audit.Source, Task: r.task.ID, Rule: grant.Rule{Source: s.name}.String(), Digest: s.Digest, Received: &s.Size, Detail: s.From,
		})
	}
	return nil
}

func (r *Run) putSources() error {
	defer r.dropSources()
	const block = 512
	for _, s := range r.sources {
		if s.leftOut != nil {
			r.task.Say("source %s is left out: %v", s.name, s.leftOut)
			continue
		}
		var header bytes.Buffer
		err := tar.NewWriter(&header).WriteHeader(&tar.Header{Name: path.Join(sourcesDir, s.name), Mode: 0o644, Size: s.Size, ModTime: s.Modified})
		if err == nil {
			padding := bytes.NewReader(make([]byte, -s.Size&(block-1)+2*block))
			err = r.session.Put(r.ctx, channel.Files{Path: channel.TaskDir, User: r.user()}, io.MultiReader(&header, s.Content(), padding))
		}
		if err != nil {
			return fmt.Errorf("copy source %s in (for a large one, raise memory: or give a disk:): %w", s.name, err)
		}
	}
	return nil
}

func (r *Run) dropSources() {
	for _, s := range r.sources {
		s.Close()
	}
	r.sources = nil
}

// withoutCredentials is for an error that quotes a command. It becomes the task's reason, which reaches the hub and webhooks.
func (r *Run) withoutCredentials(err error) error {
	const longest = 400
	if err == nil {
		return nil
	}
	if hidden := text.Clip(r.runner.Gate.Secrets.Blanker(r.cfg).Hide(err.Error()), longest); hidden != err.Error() {
		return errors.New(hidden)
	}
	return err
}
