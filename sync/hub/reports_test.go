package hub

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/mqtt"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
)

func TestTheCopyOfALogGrowsOnlyAtItsEndAndVerifies(t *testing.T) {
	f := newFleet(t)
	pi := f.join("pi")
	first, second := pi.records("a", "b"), pi.records("c")
	for i, step := range []struct {
		batch part
		held  int64
	}{{second, 0}, {first, first.Next}, {first, first.Next}, {second, second.Next}, {first, second.Next}} {
		if a := pi.report(step.batch); a.Log != step.held || a.Alarm != "" {
			t.Errorf("step %d got %+v, want %d records", i, a, step.held)
		}
	}
	var export bytes.Buffer
	must(t, f.Logs.Export(pi.signer.Name, &export))
	if seal, err := audit.Verify(&export, pi.log.Key()); err != nil || seal.Size != second.Next {
		t.Errorf("the export has %+v (%v)", seal, err)
	}

	other := f.join("other")
	other.report(other.records("d"))
	for node, want := range map[string]string{"pi": "cba", "": "dcba"} {
		got := ""
		for q := (audit.Query{Kind: string(audit.Config), Limit: 2}); ; {
			page, err := f.Logs.Page(node, q)
			must(t, err)
			for _, r := range page.Items {
				got += r.Detail
			}
			q.Before = page.Next
			if page.Next == 0 {
				break
			}
		}
		if got != want {
			t.Errorf("the pages of %q have %q, want %q", node, got, want)
		}
	}
}

func TestAChangedRecordRaisesAnAlarmThatFreezesTheCopy(t *testing.T) {
	f := newFleet(t)
	pi := f.join("pi")
	kept := pi.records("kept")
	pi.report(kept)
	honest := pi.records("denied")
	changed := part{honest.Part, bytes.Replace(honest.content, []byte("denied"), []byte("wanted"), 1)}
	if a := pi.report(changed); a.Alarm == "" || a.Log != kept.Next {
		t.Errorf("it got %+v", a)
	}
	f.restart()
	if a := pi.report(honest); a.Alarm == "" || a.Log != kept.Next || pi.view().Alarm == "" || f.Status().Alarms != 1 {
		t.Errorf("later it got %+v, in %+v", a, f.Status())
	}
	if refusal := pi.restored().enrol(); !strings.Contains(refusal, "alarm") {
		t.Errorf("after a restore, the refusal is %q", refusal)
	}
}

func TestMessagesThatCountForNothingAreCountedAndNotAnswered(t *testing.T) {
	f := newFleet(t)
	pi := f.join("pi")
	up, genuine := message.Topic(f.id, "pi", message.TopicUp), pi.sign(message.KindReport, report.Report{Keys: 1}, nil)
	must(t, f.Receiver.Take(
		mqtt.Message{Topic: up, Payload: []byte("hello")},
		mqtt.Message{Topic: up, Payload: make([]byte, message.MaxSize+1)},
		mqtt.Message{Topic: up, Payload: genuine, Retained: true},
		mqtt.Message{Topic: message.Topic(f.id, "other", message.TopicUp), Payload: genuine},
		mqtt.Message{Topic: up, Payload: f.sign(newSigner(pi.signer.Name), message.Message{To: message.Hub, Kind: message.KindReport}, nil, nil)},
		mqtt.Message{Topic: up, Payload: pi.sign(message.KindReport, report.Report{Parts: []report.Part{{Size: 9}}}, nil)},
	))
	want := map[message.Fault]int64{
		message.Unsigned: 1, message.Oversized: 1, message.Retained: 1, message.Misaddressed: 1, message.WronglySigned: 1, message.Malformed: 1,
	}
	if ignored, sent := f.Status().Ignored, f.drain(); !maps.Equal(ignored, want) || sent.acks != nil {
		t.Errorf("it ignored %v, and sent %+v", ignored, sent)
	}
}

func TestATaskKeepsItsLatestStateAndItsLogInOrder(t *testing.T) {
	f := newFleet(t)
	pi, id := f.join("pi"), message.NewID()
	task := func(seq int64, state api.State) part {
		return document(report.KindTask, id, seq, report.Task{Task: api.Task{State: state}, Version: "1", LogEnd: 8})
	}
	line := func(offset int64, content string) part {
		return part{report.Part{Kind: report.KindLog, ID: id, Version: "1", Offset: offset, Next: offset + 4}, []byte(content)}
	}
	a := pi.report(task(7, api.Succeeded), task(6, api.Running), line(4, "two\n"), line(0, "one\n"), line(0, "one\n"), line(4, "two\n"))
	if !slices.Equal(a.Held[2:], []int64{0, 4, 4, 8}) {
		t.Errorf("the ack is %+v", a)
	}
	found, err := f.Tasks.Find(id[:6])
	must(t, err)
	var events strings.Builder
	must(t, f.Tasks.Events(t.Context(), found, true, true, &events))
	if found.State != api.Succeeded || found.Node != "pi" || !strings.HasPrefix(events.String(), "one\ntwo\n{") {
		t.Errorf("%+v has the events %q", found, events.String())
	}
	if live, _ := f.Tasks.List(Filter{}); len(live.Items) > 0 {
		t.Errorf("these are live: %+v", live)
	}
}

func TestAProposalIsKeptOnlyAsItsOwnNodeSignedIt(t *testing.T) {
	f := newFleet(t)
	pi, other := f.join("pi"), f.join("other")
	p := api.Proposal{ID: message.NewID(), Task: message.NewID(), Node: "pi", State: api.Pending, BodySize: 4, Attachments: []api.Attachment{{Size: 5}}}
	pi.report(document(report.KindProposal, p.ID, 1, other.sign(message.KindProposal, p, nil)))
	other.report(document(report.KindProposal, p.ID, 1, other.sign(message.KindProposal, p, nil)))
	_, err := f.Proposals.Find(p.ID)
	wantError(t, err, "not found")

	signed := pi.sign(message.KindProposal, p, nil)
	pi.report(document(report.KindProposal, p.ID, 1, signed))
	found, err := f.Proposals.Find(p.ID)
	if err != nil || found.Signed != string(signed) || found.Enrolment != string(pi.enrolment) {
		t.Fatalf("%+v (%v)", found, err)
	}
	var body, attachment strings.Builder
	wantError(t, f.Proposals.Body(found, &body), "has not arrived")
	pi.report(part{report.Part{Kind: report.KindBody, ID: p.ID, Version: report.BodyVersion, Next: 9}, []byte("bodyphoto")})
	must(t, f.Proposals.Body(found, &body))
	must(t, f.Proposals.Attachment(found, 0, &attachment))
	if body.String() != "body" || attachment.String() != "photo" {
		t.Errorf("the body is %q, and the attachment %q", body.String(), attachment.String())
	}
}
