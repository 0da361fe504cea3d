package schedule

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/task"
)

// follow marks a task with what it must not overlap: the other runs of its schedule, and the tasks that carry its state.
func follow(r *taskstore.Record, spec *task.Spec) {
	if spec.State > 0 {
		r.Carries = r.Principal().StateKey(r.Name)
	}
	if spec.Scheduled() {
		rules, _ := spec.Rules() // checked at submission
		r.Schedule = spec.Name
		r.StepsAside = slices.ContainsFunc(rules, func(rule grant.Rule) bool { return rule.Supersede != "" }) &&
			!slices.ContainsFunc(rules, func(rule grant.Rule) bool { return rule.Write+rule.TCP+rule.WebSocket != "" && rule.Supersede == "" })
	}
}

// ahead returns the latest live task that r must not overlap, other than those in except, or nil.
func (s *Scheduler) ahead(r *taskstore.Record, except ...string) *taskstore.Record {
	others := s.Tasks.Select(func(other *taskstore.Record) bool {
		related := r.Schedule != "" && other.Schedule == r.Schedule || r.Carries != "" && other.Carries == r.Carries
		aside := other.StepsAside && other.State == api.Parked && !other.HasVM && len(other.WaitingFor) > 0
		return related && !aside && !other.State.Ended() && !slices.Contains(except, other.ID)
	})
	if len(others) == 0 {
		return nil
	}
	return new(slices.MaxFunc(others, func(a, b taskstore.Record) int { return cmp.Compare(place(a), place(b)) }))
}

// place orders tasks by their numbers. One that is yet to be stored has none, and is the latest.
func place(r taskstore.Record) uint64 { return cmp.Or(r.Number, math.MaxUint64) }

func queueBehind(r, before *taskstore.Record) {
	if before != nil {
		r.WaitingFor, r.Reason = []string{before.ID}, fmt.Sprintf("waits for task %s, the run before it", before.ID)
	}
}

// notBegun returns the runs of a schedule that have had no VM.
func (s *Scheduler) notBegun(schedule string) (ids []string) {
	s.Tasks.EachLive(func(r *taskstore.Record) {
		if r.Schedule == schedule && !r.HasVM && r.Accel == "" {
			ids = append(ids, r.ID)
		}
	})
	return ids
}
