package node

import (
	"fmt"
	"slices"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/task"
)

// succession keeps apart the runs of one schedule, and the tasks that carry one state.
type succession struct {
	Carries string `json:"carries,omitempty"` // the key of its state; a fork carries none
	// StepsAside lets the next run start while this one is parked, since that can supersede whatever it waits for.
	StepsAside bool `json:"steps_aside,omitempty"`
}

// follow makes the record one of a line of runs.
func (r *record) follow(spec *task.Spec) {
	if spec.State > 0 {
		r.Carries = r.stateKey()
	}
	if spec.Every > 0 {
		rules, _ := spec.Rules() // checked at submission
		r.Schedule = spec.Name
		r.StepsAside = slices.ContainsFunc(rules, func(rule grant.Rule) bool { return rule.Supersede != "" }) &&
			!slices.ContainsFunc(rules, func(rule grant.Rule) bool { return rule.Write+rule.TCP+rule.WebSocket != "" && rule.Supersede == "" })
	}
}

// ahead returns the latest live task that r must not overlap, other than those in except, or nil.
func (n *Node) ahead(r *record, except ...string) (latest *record) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for id, j := range n.live {
		related := r.Schedule != "" && j.Schedule == r.Schedule || r.Carries != "" && j.Carries == r.Carries
		aside := j.StepsAside && j.State == api.Parked && j.run == nil && len(j.WaitingFor) > 0
		if related && !aside && !j.State.Ended() && !slices.Contains(except, id) && (latest == nil || j.Number > latest.Number) {
			latest = new(j.clone())
		}
	}
	return latest
}

func (r *record) queueBehind(before *record) {
	if before != nil {
		r.WaitingFor, r.Reason = []string{before.ID}, fmt.Sprintf("waits for task %s, the run before it", before.ID)
	}
}

// enterInTurn queues a task behind those that carry its state.
func (n *Node) enterInTurn(r *record, a *arrival) error {
	n.timetable.changing.Lock()
	defer n.timetable.changing.Unlock()
	r.follow(a.spec)
	r.queueBehind(n.ahead(r))
	return n.enter(r, a)
}

// notBegun returns the runs of a schedule that have had no VM.
func (n *Node) notBegun(schedule string) (ids []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for id, j := range n.live {
		if j.Schedule == schedule && j.run == nil && j.Accel == "" {
			ids = append(ids, id)
		}
	}
	return ids
}
