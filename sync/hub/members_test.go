package hub

import (
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
	"github.com/hutch/hutch/sync/view"
)

func TestAnInviteEnrolsOnlyTheNodesThatItIsFor(t *testing.T) {
	f := newFleet(t)
	single, counted := f.invite("pi", 0, inAnHour()), f.invite("farm", 2, inAnHour())
	first := f.newBoard("pi", single)
	for _, c := range []struct {
		what    string
		board   *board
		refusal string
	}{
		{"the first use", first, ""},
		{"the same enrolment again", first, ""},
		{"a second use", f.newBoard("pi", single), "has been used"},
		{"an old invite", f.newBoard("late", f.invite("late", 0, time.Now().Unix()-1)), "has expired"},
		{"one of two", f.newBoard("farm-1", counted), ""},
		{"a name that is taken", f.newBoard("farm-1", counted), "there is a node farm-1 already"},
		{"two of two", f.newBoard("farm-2", counted), ""},
		{"three of two", f.newBoard("farm-3", counted), "has been used"},
	} {
		if refusal := c.board.enrol(); !strings.Contains(refusal, c.refusal) || (refusal == "") != (c.refusal == "") {
			t.Errorf("%s: refusal %q, want %q", c.what, refusal, c.refusal)
		}
	}
	uninvited := f.newBoard("other", single)
	if sent := uninvited.publish(message.TopicUp, uninvited.enrolment); len(sent.acks) > 0 {
		t.Errorf("a name that the invite is not for got %+v", sent)
	}
	f.restart()
	if nodes := f.Nodes.List(Selector{Retired: true}); len(nodes) != 3 || nodes[2].Address != first.signer.Name {
		t.Errorf("the nodes are %+v", nodes)
	}
}

func TestARetiredNodeIsRefusedAndItsWorkEnds(t *testing.T) {
	for how, retire := range map[string]func(*fleet){
		view.Revoked:  func(f *fleet) { must(f.t, f.Membership.Revoke("pi")) },
		view.Replaced: func(f *fleet) { f.join("pi") },
	} {
		t.Run(how, func(t *testing.T) {
			f := newFleet(t)
			pi := f.join("pi")
			pi.report(pi.records("kept"))
			id := pi.post(f.admin, message.KindDispatch, message.Dispatch{})
			retire(f)
			f.restart()

			f.wantCommand(id, report.Refused, "its node has been "+how)
			if task, err := f.Tasks.Find(id); err != nil || task.State != api.Failed {
				t.Errorf("its task is %+v (%v)", task, err)
			}
			held := pi.view().Records
			if a := pi.report(pi.records("dropped")); !strings.Contains(a.Refused, how) || !strings.Contains(pi.enrol(), how) {
				t.Errorf("its report got %+v", a)
			}
			if n := pi.view(); n.State != how || held == 0 || n.Records != held || n.Waiting != 0 {
				t.Errorf("it is %+v", n)
			}
			_, err := f.Commands.Post(pi.command(f.admin, message.KindCancel, nil))
			wantError(t, err, "is not the address of a node")
		})
	}
}

func TestARestoredNodeTakesItsPredecessorsPlaceUnlessThatIsRevoked(t *testing.T) {
	f := newFleet(t)
	original := f.join("pi")
	restored := original.restored()
	if refusal := restored.enrol(); refusal != "" || original.view().State != view.Replaced || restored.view().Restores != 1 {
		t.Errorf("refusal %q, with %+v and %+v", refusal, original.view(), restored.view())
	}
	must(t, f.Membership.Revoke("pi"))
	if refusal := restored.restored().enrol(); !strings.Contains(refusal, view.Revoked) {
		t.Errorf("after a revocation, the refusal is %q", refusal)
	}
}

func TestALastWillEndsOnlyItsOwnSession(t *testing.T) {
	f := newFleet(t)
	pi := f.join("pi")
	pi.status(report.Status{Online: true, Session: "second", Seq: 5, Version: "new"})
	pi.status(report.Status{Session: "first"})
	pi.status(report.Status{Online: true, Session: "first", Seq: 4, Version: "old"})
	if n, status := pi.view(), f.Status(); !n.Online || n.Version != "new" || status.Online != 1 || status.Ignored[message.Replayed] != 1 {
		t.Errorf("%+v in %+v", n, status)
	}
	pi.status(report.Status{Session: "second"})
	if n := pi.view(); n.State != view.Offline {
		t.Errorf("after its will it is %s", n.State)
	}
}

func TestPlacementPrefersANodeThatIsOnlineAndIdle(t *testing.T) {
	f := newFleet(t)
	north := map[string]string{"site": "north"}
	away, busy, idle := f.join("away"), f.join("busy"), f.join("idle")
	f.join("elsewhere").status(report.Status{Online: true})
	for _, b := range []*board{away, busy, idle} {
		b.status(report.Status{Online: true, Labels: north})
	}
	away.status(report.Status{})
	busy.post(f.admin, message.KindDispatch, message.Dispatch{})
	if n, err := f.Nodes.Place(Selector{Labels: north}); err != nil || n.Name != "idle" {
		t.Errorf("got %s (%v)", n.Name, err)
	}
	_, err := f.Nodes.Place(Selector{Models: []string{"ocr"}})
	wantError(t, err, "not found")
}

func TestANewListOfKeysReachesEveryNodeAndStopsARevokedKey(t *testing.T) {
	f := newFleet(t)
	pi, ada := f.join("pi"), newSigner("ada")
	must(t, f.Membership.SetRoster(f.roster(2, message.Operator{Name: "ada", Key: ada.Public(), Roles: []message.Role{message.RoleDispatch}})))
	hers, admins := pi.post(ada, message.KindCancel, nil), pi.post(f.admin, message.KindCancel, nil)
	f.drain()

	must(t, f.Membership.SetRoster(f.roster(3)))
	if sent := f.drain(); sent.rosters == 0 || len(sent.commands) != 1 || sent.commands[0] != admins {
		t.Errorf("the node was sent %+v", sent)
	}
	f.wantCommand(hers, report.Refused, "the key of ada was revoked")
	if sent := pi.send(report.Report{}); sent.rosters != 1 {
		t.Errorf("a node with an old list got %+v", sent)
	}
	pi.roster = 3
	if sent := pi.send(report.Report{Hello: true}); sent.rosters != 0 {
		t.Errorf("a node with the latest list got %+v", sent)
	}

	wantError(t, f.Membership.SetRoster(f.roster(3)), "has version 3")
	byAda := f.sign(ada, message.Message{To: message.Anyone, Kind: message.KindKeys}, message.Roster{Version: 4}, nil)
	wantError(t, f.Membership.SetRoster(byAda), "wrongly signed")
	f.restart()
	if version := f.Keys.Roster().Version; version != 3 {
		t.Errorf("after a restart it has version %d", version)
	}
}
