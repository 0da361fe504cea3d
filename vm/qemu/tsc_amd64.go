package qemu

import (
	"sync"
	"time"
)

func hostTicks() int64

// emulatedTSCKHz is the rate of an emulated x86 guest's counter, which is the host's own.
var emulatedTSCKHz = sync.OnceValue(func() int64 {
	// The quickest of several readings was not preempted between its two clocks.
	sample := func() (at time.Time, ticks int64) {
		quickest := time.Hour
		for range 100 {
			before, read := time.Now(), hostTicks()
			if took := time.Since(before); took < quickest {
				quickest, at, ticks = took, before, read
			}
		}
		return at, ticks
	}
	start, first := sample()
	time.Sleep(100 * time.Millisecond)
	end, last := sample()
	return int64(float64(last-first) / end.Sub(start).Seconds() / 1000)
})
