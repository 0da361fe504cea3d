package bridge_test

import (
	"encoding/json"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/bridge"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/broker"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/testpeer"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/operator"
	"github.com/hutch/hutch/sync/report"
)

const anHour = units.Duration(time.Hour)

// boardThatWaters sends no write, so what is approved stays so.
func boardThatWaters(t *testing.T) *board {
	t.Parallel()
	return newFleet(t, at(testpeer.Mosquitto(t).URL())).join("pi", broker.Options{}, "labels: {site: north}")
}

func (b *board) tryWatering() (*approval.Entry, error) {
	return b.Proposals.Add(&approval.Entry{Proposal: api.Proposal{
		Task: store.NewID(), TaskName: "water", Owner: "fleet:admin", Node: "pi", Method: "POST", URL: "https://pump.test/", Digest: "d", Approvers: 1,
	}}, nil, time.Hour, approval.Limits{Task: 100, Node: 100})
}

func (b *board) water() *approval.Entry {
	b.T.Helper()
	e, err := b.tryWatering()
	b.Must(err)
	return e
}

func (b *board) wantWatering(state api.ProposalState) {
	b.T.Helper()
	if e := b.water(); e.State != state {
		b.T.Fatalf("a new write is %s, not %s; the node holds %+v", e.State, state, b.standing())
	}
}

// standing is the node's list, as the admin gets it through the hub.
func (b *board) standing() (listed []api.Standing) {
	b.T.Helper()
	result, err := b.f.admin.Result(b.view(), b.finalAnswer(b.send(message.KindStandingList, nil)))
	b.Must(err)
	b.Must(json.Unmarshal(result, &listed))
	return listed
}

// approvalSigned is one for an hour, that was signed some time ago.
func approvalSigned(e *approval.Entry, ago time.Duration) api.SignedDecision {
	d := api.SignedDecision{Decision: e.Decide(api.Approve, ""), Until: time.Now().Add(time.Hour - ago)}
	d.For = anHour
	return d
}

func TestNoDelayLengthensAStandingApproval(t *testing.T) {
	b := boardThatWaters(t)
	e := b.water()
	b.await(b.send(message.KindDecide, approvalSigned(e, 2*time.Hour)), report.Refused, "its time was over")
	endless, tooLong := approvalSigned(e, 0), approvalSigned(e, 0)
	endless.Until, tooLong.For = time.Time{}, api.MaxStandingTime+1
	b.await(b.send(message.KindDecide, endless), report.Refused, "needs its end")
	b.await(b.send(message.KindDecide, tooLong), report.Refused, "1s to 7d")
	b.wantWatering(api.Pending)

	b.await(b.send(message.KindDecide, approvalSigned(e, 30*time.Minute)), report.Done, "")
	b.reboot()
	b.wantWatering(api.Approved)
	held := b.standing()
	if len(held) != 1 || held[0].For > anHour/2+units.Duration(time.Second) || held[0].By != "fleet:admin" || held[0].Node != "pi" {
		t.Fatalf("the node holds %+v", held)
	}
	b.await(b.send(message.KindStandingRemove, message.StandingTarget{ID: held[0].ID}), report.Done, "")
	b.wantWatering(api.Pending)
}

func TestANodeTakesAStandingDecisionOnlyForItsOwnLabels(t *testing.T) {
	b := boardThatWaters(t)
	waiting := b.water()
	give := func(label string, ahead time.Duration, state report.State, reason string) {
		t.Helper()
		b.await(b.send(message.KindStandingAdd, api.NewStanding{
			IdenticalWrites: waiting.Identical(), Verdict: api.Approve, For: anHour, Until: time.Now().Add(time.Hour + ahead), Labels: []string{label},
			Shown: waiting.ShownHash(),
		}), state, reason)
	}
	give("site=south", 0, report.Refused, "does not have the label site=south")
	give("site=north", 24*time.Hour, report.Refused, "date is behind") // to the node, that was signed tomorrow
	b.await(b.send(message.KindStandingAdd, api.NewStanding{Verdict: api.WasSent}), report.Refused, "approves or denies")
	b.wantWatering(api.Pending)
	give("site=north", 4*time.Minute, report.Done, "")
	b.wantWatering(api.Approved)
	if held := b.standing(); held[0].For != anHour || held[0].Used != 3 {
		t.Errorf("the node holds %+v", held)
	}
	b.Must(bridge.Wipe(t.Context(), b.Parts, "fleet:admin"))
	b.wantWatering(api.Pending)
}

func TestAStandingApprovalCountsOnlyWhileItsKeyMayApprove(t *testing.T) {
	b := boardThatWaters(t)
	ada := operator.New("", operator.Profile{Name: "ada", Admin: b.f.admin.Admin})
	asAda := *b.f.admin
	asAda.Identity = ada
	list := func(operators ...message.Operator) {
		b.Must(b.f.admin.ChangeRoster(t.Context(), func([]message.Operator) ([]message.Operator, error) { return operators, nil }))
		b.ask() // the list of keys goes ahead of any command
	}
	approver := message.Operator{Name: "ada", Key: ada.Signer.Public(), Roles: []message.Role{message.RoleApprove}}
	demoted, replaced := approver, approver
	demoted.Roles, replaced.Key = []message.Role{message.RoleDispatch}, operator.New("", operator.Profile{Name: "ada"}).Signer.Public()

	list(approver)
	sent, err := asAda.Send(t.Context(), b.view().Address, message.KindDecide, approvalSigned(b.water(), 0), operator.Data{})
	b.Must(err)
	b.await(sent, report.Done, "")
	for _, without := range [][]message.Operator{{demoted}, {replaced}, nil} {
		list(approver)
		b.wantWatering(api.Approved)
		list(without...)
		b.wantWatering(api.Pending)
	}
	if held := b.standing(); len(held) != 1 || held[0].Suspended == "" {
		t.Errorf("the node holds %+v", held)
	}
	list(approver)
	b.Must(b.fleet.Leave("ann"))
	if e := b.water(); e.State != api.Pending {
		t.Errorf("after the node has left its fleet, a write is %s", e.State)
	}
}

func TestAStandingDenialHoldsUntilItsMakerHasLostTheRole(t *testing.T) {
	b := boardThatWaters(t)
	asAda := *b.f.admin
	asAda.Identity = operator.New("", operator.Profile{Name: "ada", Admin: b.f.admin.Admin})
	listAda := func(key message.Key, role message.Role) {
		b.Must(b.f.admin.ChangeRoster(t.Context(), func([]message.Operator) ([]message.Operator, error) {
			return []message.Operator{{Name: "ada", Key: key, Roles: []message.Role{role}}}, nil
		}))
		b.ask()
	}
	wantDenied := func(when string) {
		t.Helper()
		if _, err := b.tryWatering(); !errors.As(err, new(*approval.DeniedError)) {
			t.Errorf("%s, a write got %v", when, err)
		}
	}
	listAda(asAda.Signer.Public(), message.RoleApprove)
	denial := approvalSigned(b.water(), 0)
	denial.Verdict = api.Deny
	sent, err := asAda.Send(t.Context(), b.view().Address, message.KindDecide, denial, operator.Data{})
	b.Must(err)
	b.await(sent, report.Done, "")

	newKey := operator.New("", operator.Profile{Name: "ada"}).Signer.Public()
	listAda(newKey, message.RoleApprove)
	wantDenied("once she has a new key")
	listAda(newKey, message.RoleDispatch)
	b.wantWatering(api.Pending)
	listAda(newKey, message.RoleApprove)

	b.fleet.Stop()
	b.Proposals.Standing.SetOperators(nil) // as in a new process
	b.Must(os.WriteFile(b.Home.Path("fleet.json"), []byte(`{"format": 99}`), 0o600))
	b.fleet = bridge.Start(t.Context(), b.Parts, "test")
	if b.fleet.Status().Problem == "" {
		t.Fatal("the link has started")
	}
	wantDenied("while the link cannot start")
}

func TestABrowsersKeyMakesNoStandingDecision(t *testing.T) {
	b := boardThatWaters(t)
	b.join.Allows = []string{"browser"}
	b.reboot()
	phone := operator.New("", operator.Profile{Name: "ada@phone", Admin: b.f.admin.Admin})
	b.Must(b.f.admin.ChangeRoster(t.Context(), func([]message.Operator) ([]message.Operator, error) {
		return []message.Operator{{Name: "ada@phone", Key: phone.Signer.Public(), Roles: []message.Role{message.RoleApprove}, Browser: true}}, nil
	}))
	command := message.Message{Fleet: b.f.admin.Fleet(), To: b.view().Address, Kind: message.KindDecide, ID: message.NewID(), Expires: time.Now().Unix() + 3600}
	signed, err := phone.Signer.Sign(command, approvalSigned(b.water(), 0), nil)
	b.Must(err)
	sent, err := b.f.hub.Load().Commands.Post(signed)
	b.Must(err)
	b.await(sent, report.Refused, "a browser's key makes no standing decision")
}

// A node of an earlier release refuses any key that it does not know.
func TestADecisionWithoutATimeIsSignedAsItAlwaysWas(t *testing.T) {
	p := api.Proposal{Node: "pi", ID: "p", Revision: 1, Digest: "d", PreviewHash: "h"}
	encoded, err := json.Marshal(api.SignedDecision{Decision: p.Decide(api.Approve, "")})
	if err != nil || string(encoded) != `{"node":"pi","proposal":"p","revision":1,"digest":"d","preview_hash":"h","verdict":"approve"}` {
		t.Errorf("it is %s: %v", encoded, err)
	}
}
