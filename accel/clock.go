package accel

import "time"

// callClock counts a call's time, without that for which the worker was held back. It is for one goroutine at a time.
type callClock struct {
	speed   func() float64 // nil for a worker that is never throttled
	last    time.Time
	counted time.Duration
}

// read takes the present speed for that since the last read, so it has to be called often.
func (c *callClock) read() time.Duration {
	now := time.Now()
	passed := now.Sub(c.last)
	if c.speed != nil {
		passed = time.Duration(float64(passed) * c.speed())
	}
	c.last = now
	c.counted += passed
	return c.counted
}
