package accel

import (
	"syscall"
	"testing"
	"time"

	"github.com/hutch/hutch/accel/tensor"
)

func TestTimeSpentThrottledDoesNotCountTowardTheTimeout(t *testing.T) {
	b := newBoard(t)
	b.wantSums()
	worker := b.PID()
	b.options.Timeout = 200 * time.Millisecond
	b.options.Speed = func(int) float64 { return 0.001 }
	check(syscall.Kill(worker, syscall.SIGSTOP))
	defer time.AfterFunc(3*b.options.Timeout, func() { _ = syscall.Kill(worker, syscall.SIGCONT) }).Stop()
	b.wantSums()

	b.options.Speed = func(int) float64 { return 0.5 }
	check(syscall.Kill(worker, syscall.SIGSTOP))
	eventually(t, "a throttled worker that never answers has timed out", func() bool {
		_, err := b.call("sums", Call{Op: Tensors, Inputs: []tensor.Tensor{pair, pair}})
		if err != nil {
			failsWith(t, err, syscall.ETIMEDOUT, "infer.timeout")
		}
		return err != nil
	})
}
