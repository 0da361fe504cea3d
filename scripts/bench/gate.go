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
	"github.com/hutch/hutch/scripts/internal/must"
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

func (b *bench) verdict() {
	alone := b.build(gateAlone)
	var withFew, withMany []time.Duration
	for range 5 {
		withFew = append(withFew, scan[time.Duration](output(alone, "judge", "10")))
		withMany = append(withMany, scan[time.Duration](output(alone, "judge", "1000")))
	}
	few, many := median(withFew), median(withMany)
	b.report("A verdict with 1,000 grants", fmt.Sprintf("%v (%.2fx)", many, many.Seconds()/few.Seconds()), fmt.Sprint("with 10: ", few), "<= 3x", many <= 3*few)
}

// gate gives each proxy the same client and the same upstream, in turns.
func (b *bench) gate() {
	p := &proxies{Rig: rig.Rig{Dir: b.Dir + "/gate"}}
	defer p.stop()
	alone := b.build(gateAlone)
	p.start()
	var ours, nginx, mitmproxy []int64
	for range 3 {
		ours = append(ours, loadGate(alone, p.Dir))
		nginx = append(nginx, loadProxy(p.nginx))
		mitmproxy = append(mitmproxy, loadProxy(p.mitmproxy))
	}
	beside := func(what, peer string, rates []int64, least float64) {
		ratio := float64(median(ours)) / float64(median(rates))
		b.report(what, fmt.Sprintf("%d/s (%.2fx)", median(ours), ratio), fmt.Sprintf("%s: %d/s", peer, median(rates)),
			fmt.Sprintf(">= %vx", least), ratio >= least)
	}
	beside("Requests through the gate, 16 at once", "nginx", nginx, 0.5)
	beside("The same, beside mitmproxy", "mitmproxy", mitmproxy, 15)
}

// load has each client make one request after another, and returns how many were answered in all, and in a second.
func load(newClient func() (request func())) (total, rate int64) {
	var done atomic.Int64
	failures, began := make(chan error), time.Now()
	for range connections {
		go func() {
			failures <- must.Catch(func() {
				for request := newClient(); time.Since(began) < loadTime; done.Add(1) {
					request()
				}
			})
		}()
	}
	var err error
	for range connections {
		err = errors.Join(err, <-failures)
	}
	must.Do(err)
	return done.Load(), int64(float64(done.Load()) / time.Since(began).Seconds())
}

// readReply fails unless the upstream has had the secret.
func readReply(from *bufio.Reader) {
	reply := must.Get(http.ReadResponse(from, nil))
	defer reply.Body.Close()
	if size := must.Get(io.Copy(io.Discard, reply.Body)); size != replySize || reply.StatusCode != http.StatusOK {
		must.Failf("a reply of %d bytes: %s", size, reply.Status)
	}
}

func loadProxy(address string) (rate int64) {
	ctx, hangUp := context.WithTimeout(context.Background(), time.Minute)
	defer hangUp()
	_, rate = load(func() func() {
		conn := must.Get(net.Dial("tcp", address))
		context.AfterFunc(ctx, func() { conn.Close() })
		replies, request := bufio.NewReader(conn), fmt.Appendf(nil, requestHead, "")
		return func() {
			must.Get(conn.Write(request))
			readReply(replies)
		}
	})
	return rate
}

// withGate runs the gate with no VM, and plays the guest's side of the channel. use returns how many requests it has made, which must all be in the log.
func withGate(alone, home string, use func(*channel.Session) int64) {
	port, theirs := socketPair()
	defer port.Close()
	var records bytes.Buffer
	cmd := exec.Command(alone, "serve", home)
	cmd.ExtraFiles, cmd.Stdout, cmd.Stderr = []*os.File{theirs}, &records, os.Stderr
	must.Do(errors.Join(os.RemoveAll(home+"/hutch.db"), os.RemoveAll(home+"/"+audit.HeadFile), cmd.Start(), theirs.Close()))
	_ = port.SetDeadline(time.Now().Add(time.Minute))
	sessions := make(chan *channel.Session, 1)
	go func() {
		defer close(sessions)
		_ = channel.Serve(port, func(s *channel.Session) { sessions <- s }, func(*channel.Stream) {})
	}()
	session := <-sessions
	if session == nil {
		must.Do(errors.Join(errors.New("the gate did not start"), cmd.Wait()))
	}
	total := use(session)
	must.Do(errors.Join(port.Close(), cmd.Wait()))
	if logged := scan[int64](records.String()); logged < total {
		must.Failf("the log has %d records of %d requests", logged, total)
	}
}

// loadGate opens a stream for each request.
func loadGate(alone, home string) (rate int64) {
	var lastID atomic.Uint64
	withGate(alone, home, func(session *channel.Session) (total int64) {
		total, rate = load(func() func() {
			replies, request := bufio.NewReader(nil), fmt.Appendf(nil, requestHead, "https://api.test")
			return func() {
				stream := must.Get(session.Open(context.Background(), channel.KindHTTP, channel.Request{ID: lastID.Add(1)}))
				defer stream.Close()
				replies.Reset(stream)
				must.Get(stream.Write(request))
				readReply(replies)
			}
		})
		return total
	})
	return rate
}
