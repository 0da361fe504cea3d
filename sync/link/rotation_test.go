package link_test

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/mqtt"
	"github.com/hutch/hutch/sync/bootstrap"
	"github.com/hutch/hutch/sync/link"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/operator"
	"github.com/hutch/hutch/sync/report"
)

func TestARotationThatIsCutAtAnyCallLeavesAllAbleToTalk(t *testing.T) {
	for name, rotate := range map[string]func(*admin) error{
		"the hub's key":   func(a *admin) error { _, err := a.RotateHub(t.Context()); return err },
		"the admin's key": func(a *admin) error { return a.RotateAdmin(t.Context()) },
		"by the recovery key": func(a *admin) error {
			a.connect(operator.Recover(a.home, a.recovery))
			return a.RotateAdmin(t.Context())
		},
	} {
		t.Run(name, func(t *testing.T) {
			a := newAdmin(t)
			keys := func() string {
				return a.w.link.Keys.Roster().Hub.String() + a.w.link.Keys.Roster().KeyOf(message.Admin).String()
			}
			kept, changed := 0, 0
			for cut := int64(2); ; cut++ {
				before := keys()
				a.calls.Store(0)
				a.failAt.Store(cut / 2)
				a.arrives.Store(cut%2 == 1)
				err := rotate(a)
				a.wantTalk()
				if keys() == before {
					kept++
				} else {
					changed++
				}
				if err == nil && keys() != before {
					break
				} else if err == nil {
					t.Fatal("a rotation that succeeded changed no key")
				}
			}
			if kept == 0 || changed < 2 {
				t.Errorf("%d cuts kept the key and %d changed it, so not every point was tried", kept, changed)
			}
		})
	}
}

func TestAHubKeyThatNoNodeAnswersIsRolledBack(t *testing.T) {
	a := newAdmin(t)
	w, old := a.w, a.w.hubKey().Public()
	w.eventually("the node is online", func() bool { return w.node().Online })
	w.relay.Hold()
	a.AnswerTimeout = 0
	if _, err := a.RotateHub(t.Context()); err == nil || !strings.Contains(err.Error(), "rolled back") {
		t.Errorf("got %v", err)
	}
	w.relay.Release()
	a.wantTalk()
	if settings, _ := bootstrap.LoadHub(w.hubDir); !w.link.Keys.Roster().Hub.Equal(old) || !w.hubKey().Public().Equal(old) || settings.Spare != nil {
		t.Error("the new key is still there")
	}
}

func TestANodeThatGetsTheRosterAloneAsksForTheHubsKey(t *testing.T) {
	a := newAdmin(t)
	w, roster := a.w, a.Trust.Roster()
	roster.HubKey = a.Trust.NextHubKey(roster.Hub, time.Now()) // as a rollback does
	trust, err := a.Trust.SignRoster(w.admin, roster)
	must(t, err)
	w.publish(message.TopicDown, false, []byte(trust.Proofs().Roster))
	w.eventually("the node has the roster alone", func() bool { return w.link.Keys.Trust().LacksHubKey() })
	w.stopLink()
	must(t, w.hub.Membership.Learn(trust.Proofs()))
	w.stopHub() // it forgets what it has yet to deliver
	w.startHub()
	w.restartLink()
	a.wantTalk()
}

func TestANodeThatMissesEveryRotationCatchesUp(t *testing.T) {
	a := newAdmin(t)
	w, oldHub, oldAdmin := a.w, a.w.hubKey(), a.w.admin
	w.stopLink()
	w.eventually("the node is offline", func() bool { return !w.node().Online })
	for range 2 {
		_, err := a.RotateHub(t.Context())
		must(t, errors.Join(err, a.RotateAdmin(t.Context())))
	}
	w.restartLink()
	a.wantTalk()
	counted := w.hub.Status().Ignored[message.ForOldKey]
	forOld, err := message.Encrypt([]byte(w.member.Enrolment), a.Fleet(), oldHub.Public())
	must(t, err)
	w.publish(message.TopicUp, false, forOld)
	w.eventually("the hub has counted a message for its old key", func() bool { return w.hub.Status().Ignored[message.ForOldKey] > counted })

	before, order := w.link.Status().Ignored["wrongly signed"], w.order()
	ack := w.order()
	ack.Kind = message.KindAck
	w.publish(message.TopicDown, false, w.sign(oldAdmin, order), w.sign(oldHub, ack))
	w.eventually("the node has ignored the old keys", func() bool { return w.link.Status().Ignored["wrongly signed"] == before+2 })
	if w.times(order.ID) != 0 {
		t.Error("it obeyed the old admin")
	}
}

func TestANodeRotatesItsKeysWhereverItIsCut(t *testing.T) {
	a := newAdmin(t)
	w, address := a.w, a.w.address()
	stored := func() *link.Membership {
		m, err := link.Joined(home.Dir(w.dir))
		must(t, err)
		return m
	}
	// straight gives the node the command past the hub, which is down.
	straight := func() string {
		m := w.order()
		m.Kind = message.KindRekey
		w.publish(message.TopicDown, false, w.sign(w.admin, m))
		w.eventually("the node has made its next keys", func() bool { return stored().Next != nil })
		return m.ID
	}
	for what, rotate := range map[string]func() string{
		"uncut": func() string { return a.send(message.KindRekey) },
		"before the hub has the keys": func() string {
			w.stopHub()
			defer w.startHub()
			defer w.restartLink()
			return straight()
		},
		"before the node has the answer": func() string {
			w.stopHub()
			id := straight()
			w.stopLink()
			w.startHub()
			must(t, w.hub.Receiver.Take(mqtt.Message{Topic: message.Topic(a.Fleet(), "pi", message.TopicUp), Payload: []byte(stored().Next.Enrolment)}))
			w.restartLink()
			return id
		},
		"and the hub is restored from before": func() string {
			restore := w.backUpHub()
			id := a.send(message.KindRekey)
			w.answer(id)
			restore()
			w.link.Redial()
			return id
		},
	} {
		old := stored()
		if answer := w.answer(rotate()); answer.State != report.Done {
			t.Fatalf("%s: %+v", what, answer)
		}
		a.wantTalk()
		now, n := stored(), w.node()
		if now.Next != nil || bytes.Equal(now.Seed, old.Seed) || now.Age == old.Age || n.Address != address || n.Enrolment != now.Enrolment {
			t.Fatalf("%s: the keys are not replaced, or the address is", what)
		}
		if strings.Count(now.Enrolment, "\n") != strings.Count(old.Enrolment, "\n")+1 || !slices.Contains(w.link.Keys.Identities(), old.Age) {
			t.Errorf("%s: it rotated more than once, or cannot open the secrets that are on their way", what)
		}
	}
	w.stopLink()
	w.eventually("its will is signed with the new key", func() bool { return !w.node().Online })
}

func TestAnOldKeyOfANodeIsWorthless(t *testing.T) {
	a := newAdmin(t)
	w, card := a.w, home.Dir(t.TempDir())
	old := *w.member
	must(t, old.Save(card))
	w.answer(a.send(message.KindRekey))
	a.wantTalk()
	enrolment, ignored := w.node().Enrolment, w.hub.Status().Ignored

	status, err := old.Signer().Sign(message.Message{Fleet: a.Fleet(), To: message.Hub, Kind: message.KindStatus},
		report.Status{Online: true, Seq: 1 << 30}, nil)
	must(t, err)
	status, err = message.Encrypt(status, a.Fleet(), w.hubKey().Public())
	must(t, err)
	_, err = link.NewEpoch(card)
	must(t, err)
	restored, err := link.Joined(card)
	must(t, err)
	topic := func(last string) string { return message.Topic(a.Fleet(), "pi", last) }
	must(t, w.hub.Receiver.Take(mqtt.Message{Topic: topic(message.TopicStatus), Payload: status},
		mqtt.Message{Topic: topic(message.TopicUp), Payload: []byte(old.Enrolment)},
		mqtt.Message{Topic: topic(message.TopicUp), Payload: []byte(restored.Enrolment)}))
	now := w.hub.Status().Ignored
	if w.node().Enrolment != enrolment || now[message.ForOldKey] < ignored[message.ForOldKey]+2 {
		t.Errorf("the node is %+v, and the hub has ignored %v", w.node(), now)
	}

	order := w.order()
	forOld, err := message.Encrypt(w.sign(w.admin, order), a.Fleet(), old.Signer().Public())
	must(t, err)
	before := w.link.Status().Ignored["for an old key"]
	w.publish(message.TopicDown, false, forOld, []byte{1, 2, 3})
	w.eventually("the node has counted both", func() bool {
		counts := w.link.Status().Ignored
		return counts["for an old key"] > before && counts["undecryptable"] == 1
	})
	a.wantTalk()
	if w.times(order.ID) != 0 {
		t.Error("it obeyed a message for its old key")
	}
}

func TestAHubRestoredFromBeforeARotationSaysSoAndIsMended(t *testing.T) {
	a := newAdmin(t)
	w, restore := a.w, a.w.backUpHub()
	_, err := a.RotateHub(t.Context())
	must(t, errors.Join(err, a.RotateAdmin(t.Context())))
	a.wantTalk()
	restore()
	a.reload()
	if problem := w.hub.Status().Problem; !strings.Contains(problem, "hutch hub rotate hub") {
		t.Errorf("the hub's problem is %q", problem)
	}
	_, err = a.RotateHub(t.Context())
	must(t, err)
	w.link.Redial()
	a.wantTalk()
}

func TestAHandoverThatOnlyTheNodesRememberIsTakenUpAgain(t *testing.T) {
	a := newAdmin(t)
	w, restore := a.w, a.w.backUpHub()
	const offer = 3 // after the calls for the keys and the status
	a.calls.Store(0)
	a.failAt.Store(offer)
	a.arrives.Store(true)
	if err := a.RotateAdmin(t.Context()); err == nil {
		t.Fatal("the rotation was not cut")
	}
	w.eventually("the node has the new key", func() bool { return !w.link.Keys.Roster().KeyOf(message.Admin).Equal(w.admin.Public()) })
	w.stopLink()
	restore()
	a.reload()
	must(t, a.RotateAdmin(t.Context()))
	w.restartLink()
	a.wantTalk()
}

func TestTheRecoveryKeySignsNothingThatAThiefCanUse(t *testing.T) {
	a := newAdmin(t)
	w := a.w
	named := a.Trust.NextHubKey(stranger(message.Hub).Public(), time.Now())
	named.Inherits = math.MaxInt64
	hijacked, err := a.Trust.SignHubKey(w.admin, named)
	must(t, errors.Join(err, w.hub.Membership.Learn(hijacked.Proofs())))
	w.eventually("the node follows the thief", func() bool { return w.link.Keys.Roster().Hub.Equal(named.Hub) })

	a.connect(operator.Recover(a.home, a.recovery))
	must(t, a.RotateAdmin(t.Context()))
	a.wantTalk()
	if roster := w.link.Keys.Roster(); !roster.Hub.Equal(w.hubKey().Public()) || roster.Inherits != 0 {
		t.Errorf("the new admin has signed %+v", roster.HubKey)
	}
}
