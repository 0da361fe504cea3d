package runner

import (
	"errors"

	"github.com/hutch/hutch/internal/api"
)

// Outcome is where a run has left its task. The caller stores it.
type Outcome struct {
	// State is Succeeded, Failed or Parked. It is empty if the run was interrupted, and the task stays as it is stored.
	State  api.State
	Reason string
	Code   int // the exit code of a task that has ended

	// For a parked task.
	Checkpoint int
	WaitingFor []string // proposals and children; with none, Reason says why it is parked
}

// Why a run's context ends. A person who is working in the VM is told these.
var (
	errHalted   = errors.New("the task was stopped")
	errStopping = errors.New("the node is stopping")
	errParked   = errors.New("the task was parked")
	errTimeout  = errors.New("timed out")
	errEnded    = errors.New("the task has ended")
)

func failed(code int, reason string) Outcome {
	return Outcome{State: api.Failed, Code: code, Reason: reason}
}

// stop settles the outcome and ends all that the run is doing. Only the first call counts.
func (r *Run) stop(outcome Outcome, cause error) {
	r.stopping.Do(func() {
		r.outcome = outcome
		r.cancel(cause)
	})
}

// fail stops the run for a fault that is not its steps'.
func (r *Run) fail(err error) { r.stop(failed(api.ExitHutch, err.Error()), err) }

// outcomeOfSteps is the outcome of a run that nothing has stopped, given the error that its own work ended with.
func (r *Run) outcomeOfSteps(err error) Outcome {
	switch exit := r.where().Exit; {
	case err != nil:
		return failed(api.ExitHutch, err.Error())
	case exit.Code != 0:
		return failed(exit.Code, exit.Reason)
	}
	return Outcome{State: api.Succeeded}
}
