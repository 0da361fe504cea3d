package converge

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hutch/hutch/internal/retry"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/sync/desired"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
)

// advance starts one command after another, until one has to be waited for or nothing is left to do.
func (c *Converger) advance(r *record, t desired.Target) error {
	if t.Void {
		c.cancel(r)
		r.state, r.reason = report.Pending, "its version is out of date, or the recovery key has replaced its signer (deploy it again)"
		return c.save(r)
	}
	if r.Serial != t.Serial || r.Wanted != t.Wanted {
		c.begin(r, t)
	} else if r.Failure != "" && r.Running == nil && r.Wasted < mostWasted && !c.now().Before(r.retryAt) {
		r.attempt = attempt{Serial: t.Serial, Wanted: t.Wanted, Wasted: r.Wasted}
	}
	for more := true; more; {
		r.state, r.reason = report.Pending, ""
		if r.Running != nil {
			answer := c.link.Answer(r.Running.ID)
			if answer.State == report.Accepted {
				return c.save(r)
			}
			if err := c.finish(r, t, answer); err != nil {
				return err
			}
		}
		var err error
		if more, err = c.startNext(r, t); err != nil {
			return err
		}
	}
	return nil
}

// begin turns to another version. A command of the one before goes on only if this one has it too.
func (c *Converger) begin(r *record, t desired.Target) {
	r.attempt, r.backoff = attempt{Serial: t.Serial, Wanted: t.Wanted}, retry.Backoff{}
	if !slices.ContainsFunc(t.Steps, func(s desired.Step) bool { return r.Running != nil && s.Key == r.Running.Key }) {
		c.cancel(r)
	}
	for claim := range r.Holds {
		if s, known := c.schedule(claim); known {
			r.change(claim, func(h *holding) {
				if h.Runs = nil; s.Restored && t.KnowsRestore {
					h.Key = "restored"
				}
			})
		}
	}
}

func (c *Converger) cancel(r *record) {
	if r.Running != nil {
		outdated := *r.Running // Progress may be reading the old one
		outdated.Outdated, r.Running = true, &outdated
		c.link.Cancel(outdated.ID)
	}
}

// finish takes the end of the running command. One that was never stored is given again.
func (c *Converger) finish(r *record, t desired.Target, answer report.Answer) error {
	run := r.Running
	r.Running = nil
	switch {
	case answer.State == report.Done && run.Key == "":
		for _, claim := range run.Claims {
			delete(r.Holds, claim)
		}
	case answer.State == report.Done:
		for _, claim := range run.Claims {
			seen, _ := c.node.Observe(claim) // if it cannot be seen now, the step is repeated once it can
			r.change(claim, func(h *holding) { h.Key, h.Seen = run.Key, seen })
		}
	case answer.State.Final() && !run.Outdated:
		r.Costly = r.Costly || run.Kind == message.KindApply
		if run.Kind == message.KindUpgrade {
			r.Wasted = mostWasted // each trial of a release takes the node down
		}
		return c.fail(r, t, run, answer.Reason)
	}
	return nil
}

// fail turns the node back to its last good version, or passes over a step on the way there.
func (c *Converger) fail(r *record, t desired.Target, run *running, cause string) error {
	why := run.Name + ": " + cause
	if r.Failure != "" || r.Reached || !t.Wanted { // the way back would only lead to the same step
		r.Skipped = append(slices.Clip(r.Skipped), run.Key)
	}
	if r.Failure != "" {
		why = "going back failed too: " + why
		r.Failure = text.Clip(r.Failure+"; "+why, 4096)
	} else {
		r.Failure = why
		if r.Costly {
			r.Wasted++
		}
		r.backoff.Least, r.backoff.Most = checkEvery, 24*time.Hour
		r.retryAt = c.now().Add(r.backoff.Next())
	}
	return c.save(r, entry(r, report.Failed, fmt.Sprintf("version %d: %s", t.Version, why)))
}

// startNext reports whether it has started a command.
func (c *Converger) startNext(r *record, t desired.Target) (started bool, err error) {
	goal := t.Steps
	if r.Failure != "" && !t.Wanted {
		return false, c.save(r)
	} else if r.Failure != "" {
		goal = r.wayBack()
	} else if reserved, err := c.reserve(r, claimsOf(goal)); err != nil {
		return false, err
	} else if !reserved { // the other deployment may be waiting for this one too
		return c.remove(r, t, goal, func(claim desired.Claim) bool { return c.wantedByOther(t, claim) })
	}
	if at := slices.IndexFunc(goal, func(s desired.Step) bool { return c.isDue(r, s) }); at >= 0 {
		if r.reason = c.obstacle(t, goal[at]); r.reason != "" {
			return false, c.save(r)
		}
		return true, c.start(r, t, goal[at])
	}
	if started, err := c.remove(r, t, goal, func(desired.Claim) bool { return true }); started || err != nil {
		return started, err
	}
	return false, c.settle(r, t)
}

// remove starts the removal of those leftovers that pick accepts, if there are any.
func (c *Converger) remove(r *record, t desired.Target, goal []desired.Step, pick func(desired.Claim) bool) (started bool, err error) {
	removal := c.leftovers(r, t, goal, pick)
	if len(removal.Claims) == 0 || slices.Contains(r.Skipped, "") {
		return false, c.save(r)
	}
	body, _ := json.Marshal(removal)
	part := desired.Part{Name: "removal", Claims: slices.Sorted(maps.Keys(removal.Claims)), Kind: message.KindRemove, Body: body}
	return true, c.start(r, t, desired.Step{Part: part})
}

// obstacle says what a step needs from the admin, or returns "".
func (c *Converger) obstacle(t desired.Target, s desired.Step) string {
	if s.NeedsSecrets() && !c.link.CanOpen(s.Age) {
		return LacksSecrets
	}
	for _, claim := range s.Claims {
		if schedule, _ := c.schedule(claim); schedule.Restored && !t.KnowsRestore { // installing it would let its writes go out unseen
			return restoredReason(claim)
		}
	}
	return ""
}

func restoredReason(claim desired.Claim) string {
	return fmt.Sprintf("since a restore, each write of %s needs a person (deploy again)", claim)
}

// LacksSecrets is the reason of a node that has not been given a deployment's secrets.
const LacksSecrets = "it lacks the secrets (run hutch fleet deploy again, or leave it running with --watch)"

// wayBack is the last good version, less its release: a newer hutch that has passed its trial stays.
func (r *record) wayBack() []desired.Step {
	if r.Good == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(r.Good.Steps), func(s desired.Step) bool { return s.Kind == message.KindUpgrade })
}

// isDue reports whether a step has yet to be carried out, or something on the board has undone it.
func (c *Converger) isDue(r *record, s desired.Step) bool {
	return !slices.Contains(r.Skipped, s.Key) && slices.ContainsFunc(s.Claims, func(claim desired.Claim) bool {
		now, err := c.node.Observe(claim)
		return r.Holds[claim].Key != s.Key || err == nil && now != r.Holds[claim].Seen
	})
}

func (c *Converger) start(r *record, t desired.Target, s desired.Step) error {
	r.Running = &running{ID: message.NewID(), Name: s.Name, Kind: s.Kind, Key: s.Key, Claims: s.Claims}
	for _, claim := range s.Claims {
		if schedule, _ := c.schedule(claim); claim.Is(desired.Schedule) {
			r.change(claim, func(h *holding) { h.Runs = &schedule.Runs })
		}
	}
	if err := c.save(r); err != nil {
		return err
	}
	c.show() // the claims are the deployment's before its command acts
	fetches, err := c.link.Start(r.Running.ID, r.Name, s.Part)
	if err != nil {
		run := r.Running
		r.Running = nil
		return c.fail(r, t, run, err.Error())
	}
	r.Costly = r.Costly || fetches
	return nil
}

// settle notes that the node has reached its goal.
func (c *Converger) settle(r *record, t desired.Target) error {
	if !t.Wanted {
		return c.forget(r, "is no longer for this node")
	}
	if r.Failure != "" {
		return c.save(r)
	}
	r.state = report.Converged
	if r.Reached {
		r.Good = &version{t.Version, t.Steps} // its secrets may have been encrypted to a newer key
		return c.save(r)
	}
	for claim, h := range r.Holds {
		if s, known := c.schedule(claim); known && h.Runs == nil {
			r.change(claim, func(h *holding) { h.Runs = &s.Runs })
		}
	}
	r.Reached, r.Good, r.Costly = true, &version{t.Version, t.Steps}, false
	return c.save(r, entry(r, report.Converged, fmt.Sprint("version ", t.Version)))
}
