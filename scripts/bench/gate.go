package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"sync/atomic"
	"time"

	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/scripts/internal/rig"
	"github.com/hutch/hutch/vm/channel"
)

const (
	gateAlone   = "./agent/internal/gate/internal/alone"
	connections = 16
	loadTime    = 4 * time.Second
	replySize   = 1024
	token       = "bench-0123456789abcdef0123456789"
	requestHead = "GET %s/repos/acme/shop HTTP/1.1\r\nHost: api.test\r\nUser-Agent: bench\r\nAccept: */*\r\n\r\n"
)

func (b *bench) verdict() error {
	alone, err := b.build(gateAlone)
	times := map[string][]time.Duration{}
	for i := 0; i < 10 && err == nil; i++ {
		var said string
		count, took := []string{"10", "1000"}[i%2], time.Duration(0)
		if said, err = rig.Output(exec.Command(alone, "judge", count)); err == nil {
			_, err = fmt.Sscan(said, &took)
		}
		times[count] = append(times[count], took)
	}
	if err != nil {
		return err
	}
	few, many := median(times["10"]), median(times["1000"])
	b.report("A verdict with 1,000 grants", fmt.Sprintf("%v (%.2fx)", many, many.Seconds()/few.Seconds()), fmt.Sprint("with 10: ", few), "<= 3x", many <= 3*few)
	return nil
}

// gate gives each proxy the same client and the same upstream, in turns.
func (b *bench) gate() error {
	p := &proxies{dir: b.Dir + "/gate"}
	defer p.stop()
	alone, err := b.build(gateAlone)
	if err := errors.Join(err, p.start()); err != nil {
		return err
	}
	var ours, nginx, mitmproxy []int64
	for range 3 {
		gate, gateErr := loadGate(alone, p.dir)
		first, firstErr := loadProxy(p.nginx)
		second, secondErr := loadProxy(p.mitmproxy)
		if err := errors.Join(gateErr, firstErr, secondErr); err != nil {
			return err
		}
		ours, nginx, mitmproxy = append(ours, gate), append(nginx, first), append(mitmproxy, second)
	}
	beside := func(what, peer string, rates []int64, least float64) {
		ratio := float64(median(ours)) / float64(median(rates))
		b.report(what, fmt.Sprintf("%d/s (%.2fx)", median(ours), ratio), fmt.Sprintf("%s: %d/s", peer, median(rates)), fmt.Sprintf(">= %vx", least), ratio >= least)
	}
	beside("Requests through the gate, 16 at once", "nginx", nginx, 0.5)
	beside("The same, beside mitmproxy", "mitmproxy", mitmproxy, 15)
	return nil
}

// load has each client make one request after another, and returns how many were answered in all, and in a second.
func load(newClient func() (request func() error)) (total, rate int64, err error) {
	var done atomic.Int64
	failures, began := make(chan error), time.Now()
	for range connections {
		go func() {
			var err error
			for request := newClient(); err == nil && time.Since(began) < loadTime; done.Add(1) {
				err = request()
			}
			failures <- err
		}()
	}
	for range connections {
		err = errors.Join(err, <-failures)
	}
	return done.Load(), int64(float64(done.Load()) / time.Since(began).Seconds()), err
}

// readReply fails unless the upstream has had the secret.
func readReply(from *bufio.Reader) error {
	reply, err := http.ReadResponse(from, nil)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if size, err := io.Copy(io.Discard, reply.Body); err != nil || size != replySize || reply.StatusCode != http.StatusOK {
		return errors.Join(fmt.Errorf("a reply of %d bytes: %s", size, reply.Status), err)
	}
	return nil
}

func loadProxy(address string) (rate int64, err error) {
	ctx, hangUp := context.WithTimeout(context.Background(), time.Minute)
	defer hangUp()
	_, rate, err = load(func() func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return func() error { return err }
		}
		context.AfterFunc(ctx, func() { conn.Close() })
		replies, request := bufio.NewReader(conn), fmt.Appendf(nil, requestHead, "")
		return func() error {
			_, err := conn.Write(request)
			return errors.Join(err, readReply(replies))
		}
	})
	return rate, err
}

// loadGate plays the guest's side of the channel: a stream for each request.
func loadGate(alone, home string) (rate int64, err error) {
	port, theirs, err := socketPair()
	if err != nil {
		return 0, err
	}
	defer port.Close()
	var said bytes.Buffer
	cmd := exec.Command(alone, "serve", home)
	cmd.ExtraFiles, cmd.Stdout, cmd.Stderr = []*os.File{theirs}, &said, os.Stderr
	if err := errors.Join(os.RemoveAll(home+"/hutch.db"), os.RemoveAll(home+"/"+audit.HeadFile), cmd.Start(), theirs.Close()); err != nil {
		return 0, err
	}
	_ = port.SetDeadline(time.Now().Add(time.Minute))
	sessions := make(chan *channel.Session, 1)
	go func() {
		defer close(sessions)
		_ = channel.Serve(port, func(s *channel.Session) { sessions <- s }, func(*channel.Stream) {})
	}()
	session := <-sessions
	if session == nil {
		return 0, errors.Join(errors.New("the gate did not start"), cmd.Wait())
	}
	var lastID atomic.Uint64
	total, rate, err := load(func() func() error {
		replies, request := bufio.NewReader(nil), fmt.Appendf(nil, requestHead, "https://api.test")
		return func() error {
			stream, err := session.Open(context.Background(), channel.KindHTTP, channel.Request{ID: lastID.Add(1)})
			if err != nil {
				return err
			}
			defer stream.Close()
			replies.Reset(stream)
			_, err = stream.Write(request)
			return errors.Join(err, readReply(replies))
		}
	})
	var records int64
	err = errors.Join(err, port.Close(), cmd.Wait())
	_, _ = fmt.Sscan(said.String(), &records)
	if err == nil && records < total {
		err = fmt.Errorf("the log has %d records of %d requests", records, total)
	}
	return rate, err
}
