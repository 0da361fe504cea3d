package energy

import "time"

// Backdate makes the last sample and the ledger that much older than now.
func (g *Governor) Backdate(by time.Duration) {
	g.latest.at, g.ledger.At = time.Now().Add(-by), time.Now().Add(-by)
}
