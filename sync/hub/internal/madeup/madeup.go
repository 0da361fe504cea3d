// Package madeup fills a hub with what the nodes of a made-up fleet would have sent it, for tests and benchmarks.
package madeup

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/klauspost/compress/flate"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/broker"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/mqtt"
	"github.com/hutch/hutch/sync/bootstrap"
	"github.com/hutch/hutch/sync/hub"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
)

// RecordsPerTask are reads, and then the write that the task proposes.
const RecordsPerTask = 100

// Fleet makes a hub in dir, whose nodes have each run some tasks. The last task of each waits for approval.
func Fleet(dir home.Dir, brokerURL string, nodes, tasks int) (*hub.Hub, error) {
	admin := newSigner(message.Admin)
	if err := bootstrap.InitHub(dir, admin, broker.Options{URLs: []string{brokerURL}}); err != nil {
		return nil, err
	}
	h, err := hub.Open(dir)
	if err != nil {
		return nil, err
	}
	boards, enrolments := make([]*board, nodes), make([]mqtt.Message, nodes)
	for i := range boards {
		boards[i], enrolments[i] = enrol(admin, fmt.Sprintf("pi-%04d", i))
	}
	err = h.Receiver.Take(enrolments...)
	for round := 1; round <= tasks && err == nil; round++ {
		var messages []mqtt.Message
		for i, b := range boards {
			messages = append(messages, b.report(round == tasks), b.send(message.KindStatus, message.TopicStatus, report.Status{
				Online: true, Seq: b.size, Labels: map[string]string{"site": fmt.Sprint("site-", i%20)},
				Load: report.Load{Parked: 1}, Draw: report.Draw{Watts: 3 + float64((i+round*round)%7)/3, Budget: 6},
			}, nil))
		}
		err = h.Receiver.Take(messages...)
	}
	if held := h.Status().Records; err == nil && held != uint64(nodes*tasks*RecordsPerTask) {
		err = fmt.Errorf("the hub took %d records, and ignored %v", held, h.Status().Ignored)
	}
	if err != nil {
		return nil, errors.Join(err, h.Close())
	}
	return h, nil
}

type board struct {
	name, fleet string
	signer      message.Signer
	logSigner   note.Signer
	size        int64
	hashes      []tlog.Hash
}

// must is for what cannot fail on values made here.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newSigner(name string) message.Signer {
	_, key, _ := ed25519.GenerateKey(nil)
	return message.Signer{Name: name, Key: key}
}

func enrol(admin message.Signer, name string) (*board, mqtt.Message) {
	private, public, _ := note.GenerateKey(rand.Reader, "hutch/"+name)
	b := &board{name: name, fleet: admin.Public().Fingerprint(), signer: newSigner(message.ByInvite), logSigner: must(note.NewSigner(private))}
	invite := must(admin.Sign(message.Message{Fleet: b.fleet, To: message.Hub, Kind: message.KindInvite, Expires: time.Now().Add(time.Hour).Unix()},
		message.Invite{Name: name, Key: b.signer.Public()}, nil))
	own := newSigner("")
	enrolment := message.Enrolment{Name: name, Key: own.Public(), LogKey: public}
	sent := b.send(message.KindEnrol, message.TopicUp, enrolment, invite)
	b.signer = message.Signer{Name: enrolment.Address(), Key: own.Key}
	return b, sent
}

func (b *board) send(kind message.Kind, topic string, body any, data []byte) mqtt.Message {
	signed := must(b.signer.Sign(message.Message{Fleet: b.fleet, To: message.Hub, Kind: kind}, body, data))
	return mqtt.Message{Topic: message.Topic(b.fleet, b.name, topic), Payload: signed}
}

// ReadHashes implements tlog.HashReader.
func (b *board) ReadHashes(indexes []int64) (hashes []tlog.Hash, _ error) {
	for _, index := range indexes {
		hashes = append(hashes, b.hashes[index])
	}
	return hashes, nil
}

// report tells of one task, its proposal and its records.
func (b *board) report(waiting bool) mqtt.Message {
	const body = `{"title": "Checkout times out", "labels": ["bug"]}`
	now, from := time.Now().UTC(), b.size
	task := api.Task{ID: message.NewID(), Name: "triage", State: api.Parked, Owner: "fleet:admin", Created: now}
	p := api.Proposal{
		ID: message.NewID(), Task: task.ID, TaskName: task.Name, Node: b.name, State: api.Pending, Revision: 1, Approvers: 1,
		Method: "POST", URL: "https://api.test/repos/acme/shop/issues", BodySize: int64(len(body)), Created: now, Expires: now.Add(24 * time.Hour),
		Preview: body, PreviewHash: fmt.Sprintf("%x", sha256.Sum256([]byte(body))),
	}
	if !waiting {
		task.State, task.Ended, p.State, p.Status = api.Succeeded, now, api.Sent, 201
	}
	var lines []byte
	for i := 1; i <= RecordsPerTask; i++ {
		r := audit.Record{
			Seq: uint64(b.size + 1), Time: now, Task: task.ID, Kind: audit.Request, Verdict: "read", Status: 200, Secret: "API_TOKEN",
			Method: "GET", URL: fmt.Sprint(p.URL, "/", b.size), Rule: "read: https://api.test/repos/acme/shop/**",
		}
		if i == RecordsPerTask {
			r.Verdict, r.Status, r.Method, r.URL, r.Proposal = "write", 0, p.Method, p.URL, p.ID
		}
		leaf := must(json.Marshal(r))
		b.hashes = append(b.hashes, must(tlog.StoredHashes(b.size, leaf, b))...)
		lines, b.size = append(append(lines, leaf...), '\n'), b.size+1
	}
	head := fmt.Sprintf("%s\n%d\n%s\n", b.logSigner.Name(), b.size, must(tlog.TreeHash(b.size, b)))
	parts := []report.Part{
		{Kind: report.KindProposal, ID: p.ID}, {Kind: report.KindTask, ID: task.ID}, {Kind: report.KindBody, ID: p.ID, Version: report.BodyVersion},
		{Kind: report.KindAudit, Offset: from, Checkpoint: string(must(note.Sign(&note.Note{Text: head}, b.logSigner)))},
	}
	var data bytes.Buffer
	deflater := must(flate.NewWriter(&data, flate.NoCompression))
	for i, content := range [][]byte{b.send(message.KindProposal, "", p, nil).Payload, must(json.Marshal(task)), []byte(body), lines} {
		parts[i].Seq, parts[i].Size, parts[i].Next, parts[i].Last = b.size, len(content), int64(len(content)), true
		must(deflater.Write(content))
	}
	_ = deflater.Close()
	return b.send(message.KindReport, message.TopicUp, report.Report{Keys: 1, Parts: parts}, data.Bytes())
}
