package converge

import "time"

// SetClock replaces the time that retries go by.
func (c *Converger) SetClock(now func() time.Time) { c.now = now }
