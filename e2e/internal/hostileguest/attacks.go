package main

import (
	"archive/tar"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hutch/hutch/vm/channel"
)

// The node's default limits.
const (
	streams  = 256
	handlers = 2 * streams
	mib      = 1 << 20
)

var attacks = map[string]func(*attacker){
	"noise": func(a *attacker) {
		_, _ = a.port.Write(noise(a.random(), 64<<10))
		a.awaitEnd()
	},
	"huge-frame": func(a *attacker) {
		_, _ = a.port.Write(slices.Concat([]byte{2, 2, 0, 0, 0, 0xff, 0xff, 0xff, 0xff}, *a.port.mark.Load()))
		a.awaitEnd()
	},
	"huge-record": func(a *attacker) {
		forever(a.output, "\x01\xff\xff\xff\xff", make([]byte, 32<<10))
	},
	"bad-exit":           func(a *attacker) { a.exit(`{"code": -1}`) },
	"malformed-messages": malformedMessages,

	"endless-output": func(a *attacker) {
		forever(a.output, "", channel.Record{Type: channel.Stdout, Data: make([]byte, channel.MaxRecord)}.Append(nil))
	},
	"endless-files": func(a *attacker) { a.exit(`{"code": 0, "out": true}`) },
	"endless-requests": func(a *attacker) {
		a.say(a.ask(channel.Request{}, func(w io.Writer) { forever(w, "GET https://shop.test/", bytes.Repeat([]byte("a"), 4096)) }))
		a.say(a.ask(channel.Request{}, func(w io.Writer) {
			forever(w, "POST https://shop.test/endless HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n",
				[]byte("8000\r\n"+strings.Repeat("a", 0x8000)+"\r\n"))
		}))
	},
	"endless-streams": func(a *attacker) {
		// Bare frames, or the attacker would fill its own memory with streams before the node's patience ends.
		for id := uint32(2); ; id += 2 {
			header := binary.LittleEndian.AppendUint32([]byte{1}, id)
			header = binary.LittleEndian.AppendUint32(header, uint32(len(channel.KindHTTP)))
			_, _ = a.port.Write(slices.Concat(header, []byte(channel.KindHTTP), *a.port.mark.Load()))
		}
	},

	"slow-and-deaf": slowAndDeaf,

	"unfinished-heads": func(a *attacker) {
		request := []byte("GET https://shop.test/ HTTP/1.1\r\n")
		for i := int64(0); len(request) < 90<<10; i++ {
			request = append(strconv.AppendInt(request, i, 36), ":\n"...)
		}
		a.swarm(handlers, channel.KindHTTP, request, "")
	},
	"long-heads": func(a *attacker) {
		a.swarm(handlers, channel.KindHTTP, []byte("GET https://shop.test/ HTTP/1.1\r\nA: "+strings.Repeat("b", 95<<10)), "")
	},
	"unfinished-queries": func(a *attacker) {
		a.swarm(streams, channel.KindHTTP, []byte(head("POST https://graph.shop.test/graphql", 2*mib)+strings.Repeat(" ", mib)), "")
	},
	"task-files": func(a *attacker) {
		file := "inputs: [" + strings.Repeat("a,", mib/2-8) + "a"
		a.swarm(32, channel.KindHTTP, []byte(head("POST http://self.hutch/parse", len(file)+1)+file), "]")
	},
	"children": func(a *attacker) {
		child := `{"spec": {"grants": [` + strings.Repeat("{},", mib/3-16) + "{}]}"
		a.swarm(32, channel.KindHTTP, []byte(head("POST http://self.hutch/children", 2*mib)+child), "}")
	},
	"inference-calls": func(a *attacker) {
		header := append(binary.BigEndian.AppendUint32(nil, 64*mib), 0, 0, 0, 1, 1, 0)
		a.swarm(streams, channel.KindVaccel, append(header, make([]byte, 2*mib)...), "")
	},

	"other-ids": otherIDs,
}

// random is seeded by the first argument.
func (a *attacker) random() *rand.Rand {
	seed, err := strconv.ParseUint(a.args[0], 10, 64)
	check(err)
	return rand.New(rand.NewPCG(seed, 0))
}

func noise(random *rand.Rand, size int) []byte {
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(random.Uint32())
	}
	return data
}

// malformedMessages damages a sound conversation of each kind. The node must close every stream.
func malformedMessages(a *attacker) {
	const count = 500
	random := a.random()
	kinds := []channel.Kind{channel.KindHTTP, channel.KindHTTP, channel.KindRoute, channel.KindTCP, channel.KindVaccel, channel.KindExec, "http/2", ""}
	intros := []any{
		channel.Request{}, channel.Request{Again: true, BodyLost: true}, channel.Endpoint{Host: "\x00", Port: -1},
		nil, []int{}, strings.Repeat("a", 20<<10),
	}
	requests := []string{
		head("GET https://shop.test/a?b=c", 0), head("POST http://self.hutch/children", 12) + `{"spec": {}}`,
		head("POST http://self.hutch/parse", 9) + "steps: []", head("POST http://infer.hutch/v2/models/m/infer", 2) + "{}",
		head("PUT http://task.hutch/attachments/a", 1) + "a", "\x00\x00\x00\x02\x00\x00\x00\x01\x01\x00\x0a\x00",
	}
	for range count {
		data := []byte(requests[random.IntN(len(requests))])
		for range random.IntN(3) {
			data[random.IntN(len(data))] = byte(random.Uint32())
		}
		stream := a.open(kinds[random.IntN(len(kinds))], intros[min(random.IntN(len(intros)), random.IntN(len(intros)))])
		_, _ = stream.Write(append(data, noise(random, random.IntN(3))...))
		_ = stream.CloseWrite()
		_, _ = io.Copy(io.Discard, stream)
		stream.Close()
	}
	a.say("the node closed", count, "streams")
}

// slowAndDeaf leaves the node's replies unread in the port, and drips requests that never end.
func slowAndDeaf(a *attacker) {
	a.port.deaf.Store(true)
	var dripping []*channel.Stream
	for range streams / 4 {
		_, _ = io.WriteString(a.open(channel.KindHTTP, channel.Request{}), head("GET https://shop.test/large", 0))
		dripping = append(dripping, a.open(channel.KindHTTP, channel.Request{}))
	}
	for ; ; time.Sleep(100 * time.Millisecond) {
		for _, stream := range dripping {
			_, _ = io.WriteString(stream, "G")
		}
	}
}

// otherIDs is given the ids of another task, of its child and of its proposals.
func otherIDs(a *attacker) {
	ask := func(intro channel.Request, request string) {
		a.say(request, "->", a.ask(intro, func(w io.Writer) { _, _ = io.WriteString(w, head(request, 0)) }))
	}
	for _, whole := range a.args[1:] {
		for _, id := range []string{whole, whole[:6], "../children/" + whole} {
			for _, request := range []string{
				"GET http://task.hutch/proposals/%s", "GET http://self.hutch/proposals/%s", "GET http://self.hutch/children/%s?wait",
				"DELETE http://self.hutch/children/%s", "GET http://self.hutch/children/%s/stdout", "GET http://self.hutch/children/%s/outputs",
			} {
				ask(channel.Request{}, fmt.Sprintf(request, id))
			}
		}
	}
	for id := range uint64(8) { // the other task's requests have these numbers
		ask(channel.Request{ID: id, Again: true, BodyLost: true}, "POST https://shop.test/private")
		ask(channel.Request{ID: id, Again: true, BodyLost: true}, "POST http://self.hutch/children")
	}
}

func endlessTar(w io.Writer) error {
	out, content := tar.NewWriter(w), make([]byte, 32<<10)
	for i := 0; ; i++ {
		if err := out.WriteHeader(&tar.Header{Name: fmt.Sprint([]string{"", "../"}[i%2], i), Size: int64(len(content))}); err != nil {
			return err
		}
		if _, err := out.Write(content); err != nil {
			return err
		}
	}
}
