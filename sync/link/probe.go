package link

import (
	"cmp"
	"context"
	"fmt"

	"github.com/hutch/hutch/internal/mqtt"
)

// Probe takes the place of Run, and returns nil once the hub has answered an empty report.
// It takes no command and reports nothing, so the node's data can be put back afterwards as if it had never run.
func Probe(ctx context.Context, l *Link) error {
	defer l.log.InEveryCommit(nil)
	defer l.faults.stop()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	l.probing = true
	answered, reach := false, l.host.Settings().Broker
	route := newRoute(l.member, l.address, reach)
	mqtt.Keep(ctx, reach, func() mqtt.Client { return mqtt.Client{ID: route.clientID} }, func(conn *mqtt.Conn) error {
		s := &session{Link: l, conn: conn, route: route}
		empty := func() (string, []byte) {
			id, payload, _ := s.encryptedReport(s.header(false), nil) // without the hub's key there is no answer, which is the result
			return id, payload
		}
		if err := s.subscribe(ctx); err != nil {
			return err
		}
		id, payload := empty()
		a, err := s.exchange(id, payload, empty)
		if answered = err == nil && a.Refused == ""; answered {
			stop()
		}
		return cmp.Or(err, context.Canceled)
	}, l.noteProblem)
	if status := l.Status(); !answered {
		return fmt.Errorf("the hub did not answer: %s", cmp.Or(status.Refused, status.Problem, "the broker is silent"))
	}
	return nil
}
