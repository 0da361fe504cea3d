package main

import (
	"testing"

	"github.com/hutch/hutch/internal/testpeer"
)

func TestADayOfFortyGreenhousesAsksLittleAndKeepsToTheBounds(t *testing.T) {
	got := simulate(t.TempDir(), "../../../../../examples/greenhouse", testpeer.Mosquitto(t).URL(), withAuto)
	// 38 sound boards water three times, and the stuck one four. The person hears once of that, and once of each kind of nonsense.
	if want := (tally{Writes: 38*3 + 2*96, Asking: 92 + 96, Notices: 1 + len(nonsense), Sent: 38*3 + 4}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
