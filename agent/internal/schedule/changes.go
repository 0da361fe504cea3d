package schedule

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/agent/internal/runner"
	"github.com/hutch/hutch/agent/internal/source"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/task"
)

const (
	// defaultCooldown keeps a task that fails at once from running for each message of a flood.
	defaultCooldown = time.Second
	// retryChange is how soon a change whose run could not be queued gets another try.
	retryChange = 2 * time.Second
)

// listener is a schedule's place in the changes of its sources. Nothing is queued in it: a change
// waits for as long as the source's latest is one that the schedule has not seen.
type listener struct {
	seen     map[string]source.Mark // has a key for each of its sources
	cooldown time.Duration
	resting  time.Time // no change starts a run before this
	queued   bool      // the run for a change had not begun at the last pass
	began    time.Time // when the last such run began, or was last seen waiting to
	// inherited are messages that the replaced schedule had a run for. After a restart their sources no longer have them.
	inherited map[string]*source.Change
}

// listenerOf returns nil for a schedule that no source starts.
func listenerOf(stored record) *listener {
	if len(stored.On) == 0 {
		return nil
	}
	l := &listener{seen: map[string]source.Mark{}, cooldown: cmp.Or(time.Duration(stored.Cooldown), defaultCooldown)}
	for _, name := range stored.On {
		l.seen[name] = stored.Seen[name]
	}
	now := time.Now()
	l.began, l.resting = stored.Began, now.Add(max(restOfInterval(l.cooldown, stored.LastStart, now), restOfInterval(l.cooldown, stored.Began, now)))
	return l
}

func (l *listener) clone() listener {
	copied := *l
	copied.seen, copied.inherited = maps.Clone(l.seen), maps.Clone(l.inherited)
	return copied
}

// listenersNow returns a copy of each schedule's listener.
func (s *Scheduler) listenersNow() map[string]listener {
	all := map[string]listener{}
	s.timetable.each(func(name string, slot *slot) {
		if l := slot.listener; l != nil {
			all[name] = l.clone()
		}
	})
	return all
}

// followSources tells the watcher which sources the schedules wait for.
func (s *Scheduler) followSources() {
	var names []string
	for _, l := range s.listenersNow() {
		names = slices.AppendSeq(names, maps.Keys(l.seen))
	}
	s.Sources.Want(names)
}

// waiting returns the changes that a listener has not seen, oldest first, so that a busy source cannot starve a quiet one.
func (s *Scheduler) waiting(l listener) (changes []*source.Change) {
	for name, seen := range l.seen {
		if latest := s.Sources.Latest(name); latest != nil && latest.Follows(seen) {
			changes = append(changes, latest)
		} else if l.inherited[name] != nil {
			changes = append(changes, l.inherited[name])
		}
	}
	slices.SortFunc(changes, func(a, b *source.Change) int { return cmp.Compare(a.Number, b.Number) })
	return changes
}

func (s *Scheduler) runOf(name string) *taskstore.Record {
	var like taskstore.Record
	like.Schedule = name
	return s.ahead(&like)
}

// takeChangeTurns starts a run of each schedule that has a change waiting, unless its last run has yet to end.
func (s *Scheduler) takeChangeTurns(ctx context.Context, next *wakeup) {
	s.noteBeginnings(next)
	for name, l := range s.listenersNow() {
		switch changes := s.waiting(l); {
		case len(changes) == 0:
		case s.runOf(name) != nil:
			next.onTasks = true
		case time.Until(l.resting) > 0:
			next.within(time.Until(l.resting))
		default:
			rest, queued := l.cooldown, s.startFor(ctx, name, changes[0])
			if !queued {
				rest = min(rest, retryChange)
			}
			s.timetable.with(name, func(slot *slot) { slot.listener.resting, slot.listener.queued = time.Now().Add(rest), queued })
			next.queued, next.onTasks = true, next.onTasks || queued
			next.within(rest)
		}
	}
}

// noteBeginnings counts each cooldown from when its run leaves the queue. One that has waited for power would otherwise have the next on its heels.
func (s *Scheduler) noteBeginnings(next *wakeup) {
	for name, l := range s.listenersNow() {
		run := s.runOf(name)
		queued := run != nil && run.Change != nil && run.Accel == ""
		if queued || l.queued {
			s.timetable.with(name, func(slot *slot) {
				slot.listener.queued, slot.listener.began, slot.listener.resting = queued, time.Now(), time.Now().Add(l.cooldown)
			})
		}
		next.onTasks = next.onTasks || queued
	}
}

// startFor queues the run for a change, and reports whether it could. If not, the change goes on waiting, unless the run may not have it.
func (s *Scheduler) startFor(ctx context.Context, name string, change *source.Change) bool {
	markSeen := func() {
		s.timetable.with(name, func(slot *slot) {
			slot.listener.seen[change.Source] = change.Mark
			delete(slot.listener.inherited, change.Source)
		})
	}
	r, spec, inputs, err := s.nextRun(ctx, name)
	var cfg *config.Config
	if err == nil {
		cfg, err = s.Config.Current()
	}
	if err == nil {
		if refusal := checkTrigger(cfg, r, spec, change.Source); refusal != nil {
			markSeen()
			s.skip(name, "", refusal.Error(), refusal.Error())
			return false
		}
		r.Trigger, r.Change = "on "+change.Source, change
		queueBehind(r, s.ahead(r))
		err = s.enqueue(r, spec, inputs)
	}
	if err != nil {
		if !s.timetable.heldUpBy(name, err.Error()) { // a further try is no further skip
			s.skip(name, "", err.Error(), err.Error())
		}
		return false
	}
	markSeen()
	return true
}

// keepWaitingChanges stores a run for each change that waits, since the node is about to forget its messages.
func (s *Scheduler) keepWaitingChanges(ctx context.Context) {
	s.changing.Lock()
	defer s.changing.Unlock()
	for name, l := range s.listenersNow() {
		for _, change := range s.waiting(l) {
			if change.Topic != "" { // a file is found again
				s.startFor(ctx, name, change)
			}
			s.storeAll()
		}
	}
	s.storeAll()
}

func (s *Scheduler) storeAll() {
	for _, h := range s.Tasks.Handles(taskstore.Unstored) {
		if err := h.StoreNow(); err != nil {
			slog.Error("store a schedule's run", "task", h.ID, "error", err)
		}
	}
}

// checkTrigger refuses a source that cannot start a task, or that the task may not read. Even the times of its changes are not for such a task.
func checkTrigger(cfg *config.Config, r *taskstore.Record, spec *task.Spec, name string) error {
	if err := checkWatchable(cfg, name); err != nil {
		return err
	}
	may, err := r.GateTask(spec, nil)
	if err == nil {
		err = may.CheckNamed(cfg, grant.Rule{Source: name})
	}
	if err != nil {
		return fmt.Errorf("on: %w", err)
	}
	return nil
}

func checkWatchable(cfg *config.Config, name string) error {
	if _, err := runner.Matching(name, "source", slices.Sorted(maps.Keys(cfg.Sources))); err != nil {
		return fmt.Errorf("on: %w", err)
	}
	if cfg.Sources[name].Command != "" {
		return fmt.Errorf("on: source %s is a command, which has no changes to wait for (use every:, or have it write a file)", name)
	}
	return nil
}

// presentMarks checks the sources that are to start a new schedule, and marks them as they are now.
func (s *Scheduler) presentMarks(cfg *config.Config, r *taskstore.Record, spec *task.Spec) (map[string]source.Mark, error) {
	marks := map[string]source.Mark{}
	for _, name := range spec.On {
		if err := checkTrigger(cfg, r, spec, name); err != nil {
			return nil, errkind.Invalid(err)
		}
		marks[name] = s.Sources.Present(cfg, name)
	}
	return marks, nil
}

// inheritMarks keeps for a schedule the changes that the one it replaces has yet to deal with. outdated are that one's runs which will not begin.
func (s *Scheduler) inheritMarks(name string, marks map[string]source.Mark, outdated []string) (messages map[string]*source.Change) {
	old := s.listenersNow()[name]
	messages = map[string]*source.Change{}
	maps.Copy(messages, old.inherited)
	runs := s.Tasks.Select(func(r *taskstore.Record) bool {
		return r.Change != nil && old.seen != nil && slices.Contains(outdated, r.ID)
	})
	slices.SortFunc(runs, func(a, b taskstore.Record) int { return cmp.Compare(place(a), place(b)) })
	for _, r := range runs {
		old.seen[r.Change.Source] = source.Mark{}
		if r.Change.Topic != "" { // a file is found again
			messages[r.Change.Source] = r.Change
		}
	}
	for name := range marks {
		if mark, ok := old.seen[name]; ok {
			marks[name] = mark
		}
	}
	maps.DeleteFunc(messages, func(name string, _ *source.Change) bool {
		_, kept := marks[name]
		return !kept
	})
	return messages
}
