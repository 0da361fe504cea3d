package main

import (
	"encoding/json"
	"fmt"

	"github.com/hutch/hutch/scripts/internal/must"
)

// greenhouses simulates one day under the example's auto, under a policy that always asks, and under approvers: 0.
func (b *bench) greenhouses() {
	type tally struct{ Writes, Asking, Notices, Sent, Outside, Dry int }
	var days struct{ Auto, Ask, Never tally }
	// A program of its own, since the gate is internal to the agent.
	must.Do(json.Unmarshal([]byte(output(b.build("./agent/internal/gate/internal/day"), "examples/greenhouse")), &days))
	ours := days.Auto
	b.report("Simulated day of 40 greenhouses: a person is asked", fmt.Sprintf("%d times, for %d writes", ours.Notices, ours.Writes),
		fmt.Sprintf("without auto: %d times, about %d proposals", days.Ask.Notices, days.Ask.Asking), "<= 20", ours.Notices <= 20 && ours.Dry == 0)
	b.report("The same day: writes sent outside the bounds", fmt.Sprintf("%d of %d", ours.Outside, ours.Sent),
		fmt.Sprintf("approvers: 0: %d of %d", days.Never.Outside, days.Never.Sent), "0", ours.Outside == 0)
}
