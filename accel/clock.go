package accel

import "time"

// callClock measures a call's time, leaving out the time for which the worker was throttled. It is for one goroutine at a time.
type callClock struct {
	speed   func() float64 // nil for a worker that is never throttled
	last    time.Time
	counted time.Duration
}

// read returns the time so far. It assumes that the present speed has held since the last read, so it has to be called often.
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
