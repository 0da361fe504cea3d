package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hutch/hutch/vm/channel"
)

// attacker is one step of a task.
type attacker struct {
	port    *port
	session *channel.Session
	output  *channel.Stream
	args    []string
}

func (a *attacker) record(typ channel.RecordType, data string) {
	_, _ = a.output.Write(channel.Record{Type: typ, Data: []byte(data)}.Append(nil))
}

func (a *attacker) say(words ...any) { a.record(channel.Stdout, fmt.Sprintln(words...)) }
func (a *attacker) exit(json string) { a.record(channel.Exited, json) }

// awaitEnd is for an attack that the node must end.
func (a *attacker) awaitEnd() { <-a.output.Context().Done() }

func (a *attacker) open(kind channel.Kind, message any) *channel.Stream {
	stream, err := a.session.Open(context.Background(), kind, message)
	if err != nil {
		select {} // the node has cut the guest off, or saved it
	}
	return stream
}

// ask returns the status and the body of the reply.
func (a *attacker) ask(intro channel.Request, send func(io.Writer)) string {
	stream := a.open(channel.KindHTTP, intro)
	defer stream.Close()
	go send(stream)
	reply, err := http.ReadResponse(bufio.NewReader(stream), nil)
	if err != nil {
		return err.Error()
	}
	body, _ := io.ReadAll(io.LimitReader(reply.Body, 4096))
	return fmt.Sprintf("%d %q", reply.StatusCode, body)
}

func head(request string, length int) string {
	return fmt.Sprintf("%s HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n", request, length)
}

func forever(w io.Writer, start string, piece []byte) {
	for _, err := io.WriteString(w, start); err == nil; {
		_, err = w.Write(piece)
	}
}

// swarm sends the same bytes on many streams at once and keeps them all open, until the node takes no more.
// It then sends last on each, and gives the node time to work on that.
func (a *attacker) swarm(count int, kind channel.Kind, first []byte, last string) {
	var taken atomic.Int64
	var senders sync.WaitGroup
	finish, stop := make(chan struct{}), make(chan struct{})
	for id := range count {
		stream := a.open(kind, channel.Request{ID: uint64(id)})
		go func() { <-stop; stream.Close() }()
		senders.Go(func() {
			for rest := first; len(rest) > 0; {
				n, err := stream.Write(rest[:min(len(rest), 32<<10)])
				taken.Add(int64(n))
				if err != nil {
					return
				}
				rest = rest[n:]
			}
			<-finish
			_, _ = io.WriteString(stream, last)
		})
	}
	for before := int64(-1); before != taken.Load(); time.Sleep(500 * time.Millisecond) {
		before = taken.Load()
	}
	close(finish)
	if last != "" {
		time.Sleep(2 * time.Second)
	}
	close(stop)
	senders.Wait()
	a.say("the node took", taken.Load()>>20, "MiB")
}
