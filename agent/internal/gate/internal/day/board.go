package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/gate"
	"github.com/hutch/hutch/agent/internal/secret"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/vm/channel"
)

// board is a node's gate, with all that is behind it.
type board struct {
	*gate.Gate
	ctx     context.Context
	grants  *grant.Set
	close   func()
	watered int
}

func newBoard(ctx context.Context, dir, brokerURL string, policy []grant.Rule, grants *grant.Set, c *clock) *board {
	check(os.Mkdir(dir, 0o700))
	name, path := filepath.Base(dir), filepath.Join(dir, "hutch.yaml")
	check(os.WriteFile(path, fmt.Appendf(nil, "name: %s\nbrokers: {farm: {url: %q}}\npolicy: %s\n", name, brokerURL, must(json.Marshal(policy))), 0o600))
	cfg, db := must(config.Load(path)), must(store.Open(filepath.Join(dir, "hutch.db")))
	db.NoSync = true
	log := must(audit.Open(db, dir, name))
	ctx, stop := context.WithCancel(ctx)
	b := &board{ctx: ctx, grants: grants}
	b.Gate = &gate.Gate{
		Config: func() (*config.Config, error) { return cfg, nil }, DB: log,
		Proposals: must(approval.Open(log, filepath.Join(dir, "proposals"), c.now)), Secrets: must(secret.Open(filepath.Join(dir, "secrets.json"))),
		LookupTask: func(id string) (*gate.Task, error) { return b.run(id), nil },
	}
	b.Proposals.SimulateUptime(c.uptime)
	var sending sync.WaitGroup
	sending.Go(func() { b.Proposals.Run(ctx, b.Gate) })
	b.close = func() {
		stop()
		sending.Wait()
		check(errors.Join(log.Close(), db.Close()))
	}
	return b
}

func (b *board) run(id string) *gate.Task {
	return &gate.Task{ID: id, Name: "greenhouse", Schedule: "greenhouse", Owner: "admin", Grants: b.grants}
}

type host struct{ task *gate.Task }

func (h host) Task() *gate.Task                       { return h.task }
func (host) Refused(api.Refusal)                      {}
func (host) Checkpoint(context.Context, string) error { return errors.New("there is no VM") }

// publish makes the request of the example's look.sh as a new run, over a channel, and returns its proposal once that is sent or asks.
func (b *board) publish(payload string) *approval.Entry {
	run := b.run(store.NewID())
	session := b.Open(host{run}, gate.Ledger{})
	defer session.Close()
	var ends [2]net.Conn
	for i, fd := range must(syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)) {
		file := os.NewFile(uintptr(fd), "channel")
		ends[i] = must(net.FileConn(file))
		check(file.Close())
	}
	defer ends[1].Close()
	guests := make(chan *channel.Session, 1)
	go func() { _ = channel.Serve(ends[1], func(s *channel.Session) { guests <- s }, nil) }()
	defer must(channel.Connect(b.ctx, ends[0], 8, session.Serve)).Close()
	stream := must((<-guests).Open(b.ctx, channel.KindHTTP, channel.Request{ID: 1}))
	defer stream.Close()
	const request = "POST http://mqtt.hutch/farm/valves/bed/set HTTP/1.1\r\nPrefer: respond-async\r\nContent-Length: %d\r\n\r\n%s"
	must(fmt.Fprintf(stream, request, len(payload), payload))
	reply := must(http.ReadResponse(bufio.NewReader(stream), nil))
	defer reply.Body.Close()
	if reply.StatusCode/100 != 2 {
		check(errors.New("the gate answered " + reply.Status))
	}
	return b.settled(must(b.Proposals.OfTask(run.ID))[0].ID)
}

func (b *board) settled(id string) *approval.Entry {
	return must(b.Proposals.Await(b.ctx, id, func(e *approval.Entry) bool { return e.State != api.Approved }))
}
