package conformance

import (
	"bytes"
	"context"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/channel"
	"github.com/hutch/hutch/vm/checkpoint"
)

// Guest is a machine with a session. It is closed when its test ends.
type Guest struct {
	vm.Machine
	t       *testing.T
	driver  vm.Driver
	session *channel.Session
}

// Start returns a new guest.
func Start(t *testing.T, d vm.Driver, spec vm.Spec) Guest {
	t.Helper()
	m, err := d.Start(t.Context(), spec)
	must(t, err)
	return connect(t, d, m)
}

func connect(t *testing.T, d vm.Driver, m vm.Machine) Guest {
	t.Helper()
	t.Cleanup(m.Close)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	session, err := channel.Connect(ctx, m.Channel(), 8, func(*channel.Stream) {})
	if err == nil {
		err = session.Call(ctx, channel.KindWake, channel.NewWake())
	}
	if err != nil {
		t.Fatal(err, context.Cause(m.Context()))
	}
	return Guest{m, t, d, session}
}

// Exec starts a script.
func (g Guest) Exec(request channel.Exec, script string) *channel.Stream {
	g.t.Helper()
	request.Args, request.Dir = []string{"sh", "-ec", script}, "/task"
	stream, err := g.session.Open(g.t.Context(), channel.KindExec, request)
	must(g.t, err)
	return stream
}

// Sh returns the output of a script that must succeed.
func (g Guest) Sh(script string) string {
	g.t.Helper()
	stream := g.Exec(channel.Exec{}, script)
	defer stream.Close()
	var output bytes.Buffer
	exit, err := stream.Output(func(record channel.Record) error {
		_, err := output.Write(record.Data)
		return err
	})
	if err != nil || exit.Code != 0 {
		g.t.Fatalf("%s: %+v, %v, %v\n%s", script, exit, err, context.Cause(g.Context()), &output)
	}
	return strings.TrimSpace(output.String())
}

// SaveAs takes a checkpoint, and lets the guest go on.
func (g Guest) SaveAs(chain checkpoint.Chain, number int) {
	g.t.Helper()
	w, err := chain.Begin(func(int64) error { return nil })
	must(g.t, err)
	defer w.Discard()
	must(g.t, g.Pause(g.t.Context()))
	must(g.t, g.Save(g.t.Context(), w, false))
	must(g.t, g.Resume(g.t.Context()))
	_, err = w.Commit(checkpoint.Info{Number: number, Complete: number == 1})
	must(g.t, err)
}

// Restore returns another guest, from a checkpoint that this one took.
func (g Guest) Restore(chain checkpoint.Chain, number int) Guest {
	g.t.Helper()
	m, err := g.restoreMachine(chain, number)
	must(g.t, err)
	return connect(g.t, g.driver, m)
}

func (g Guest) restoreMachine(chain checkpoint.Chain, number int) (vm.Machine, error) {
	return g.driver.Restore(g.t.Context(), g.Origin().Template, vm.Auto, func(sink vm.Sink) error { return chain.Load(number, sink) })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
