package upgrade

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/hutch/hutch/internal/text"
)

// Every earlier release must be able to watch the trial of a later one, so the variable, the descriptor and progress stay as they are.
const (
	phaseVariable = "HUTCH_TRIAL"
	progressFD    = 3
)

// ErrUnreached is how a release on trial says that the hub did not answer.
var ErrUnreached = errors.New("it did not reach the hub")

// progress is a line from a release on trial to its watcher.
type progress struct {
	Step    string        `json:"step"`  // what it does next, as in "it did not STEP"
	Limit   time.Duration `json:"limit"` // after which it counts as hung
	Outcome string        `json:"outcome,omitempty"`
	Cause   string        `json:"cause,omitempty"`
}

const (
	outcomePassed    = "passed"
	outcomeStopped   = "stopped"
	outcomeUnreached = "unreached"
	outcomeFailed    = "failed"
)

// unreachedError is ErrUnreached in the words of the release.
type unreachedError string

func (e unreachedError) Error() string { return string(e) }
func (unreachedError) Unwrap() error   { return ErrUnreached }

func (p progress) err() error {
	switch p.Outcome {
	case outcomePassed:
		return nil
	case outcomeStopped:
		return ErrStopped
	case outcomeUnreached:
		return unreachedError(p.Cause)
	}
	return errors.New(p.Cause)
}

// Candidate is this process, if it is a release on trial. Its watcher holds the node's lock.
type Candidate struct {
	Phase Phase // Checking or Working

	watcher *json.Encoder
	step    string
}

// OnTrial returns nil for a process that is not.
func OnTrial() *Candidate {
	phase := Phase(os.Getenv(phaseVariable))
	if phase != Checking && phase != Working {
		return nil
	}
	_ = os.Unsetenv(phaseVariable)
	syscall.CloseOnExec(progressFD)
	return &Candidate{Phase: phase, watcher: json.NewEncoder(os.NewFile(progressFD, "watcher"))}
}

// Begin announces a step. The watcher ends the process unless the next one begins within limit.
func (c *Candidate) Begin(step string, limit time.Duration) {
	c.step = step
	_ = c.watcher.Encode(progress{Step: step, Limit: limit}) // a watcher that hears nothing falls back
}

// End reports the outcome, once the node's data is closed. The process must then exit.
func (c *Candidate) End(failure error) {
	p := progress{Step: "exit", Limit: time.Minute}
	switch {
	case failure == nil:
		p.Outcome = outcomePassed
	case errors.Is(failure, ErrStopped):
		p.Outcome = outcomeStopped
	case errors.Is(failure, ErrUnreached):
		p.Outcome, p.Cause = outcomeUnreached, failure.Error()
	default:
		p.Outcome, p.Cause = outcomeFailed, fmt.Sprintf("it could not %s: %v", c.step, failure)
	}
	p.Cause = text.Clip(p.Cause, 1000)
	_ = c.watcher.Encode(p) // as in Begin
}
