package desired_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/hutch/hutch/sync/desired"
	"github.com/hutch/hutch/sync/message"
)

type admin struct {
	t        *testing.T
	key      message.Signer
	admins   message.Admins
	recovery message.Signer
}

func newAdmin(t *testing.T) admin {
	a := admin{t: t, key: message.NewSigner(message.Admin), recovery: message.NewSigner(message.Recovery)}
	a.admins, _ = message.ReadAdmins(a.key.Public(), nil)
	return a.handOver(a.key, message.Handover{Admin: a.key.Public(), Recovery: a.recovery.Public()})
}

func (a admin) handOver(by message.Signer, h message.Handover) admin {
	var err error
	if a.admins, err = a.admins.HandOver(by, h); err != nil {
		a.t.Fatal(err)
	}
	return a
}

// replacedBy returns the next admin.
func (a admin) replacedBy(by message.Signer) admin {
	a.key = message.NewSigner(message.Admin)
	return a.handOver(by, message.Handover{Admin: a.key.Public()})
}

func (a admin) sign(st desired.Statement) desired.Statement {
	st, err := desired.Sign(st, a.key, a.admins)
	if err != nil {
		a.t.Fatal(err)
	}
	return st
}

func (a admin) version(serial, previous int64) desired.Statement {
	return a.sign(desired.Statement{Serial: serial, Deployment: &desired.Deployment{Name: "shop", Previous: previous}})
}

func (a admin) labels(serial int64, value string) desired.Statement {
	return a.sign(desired.Statement{Serial: serial, Labels: &desired.Labels{Node: "pi", Values: map[string]string{"job": value}}})
}

func describe(s desired.Set) string {
	latest, _ := s.Latest("shop")
	previous, _ := s.Previous("shop")
	return fmt.Sprint(latest.Serial, " ", previous.Serial, " ", s.Labels(desired.Node{Enrolment: message.Enrolment{Name: "pi"}})["job"])
}

func TestAnyOrderGivesTheSameSet(t *testing.T) {
	a, random := newAdmin(t), rand.New(rand.NewPCG(1, 2))
	all := []desired.Statement{a.version(10, 0), a.version(20, 10), a.version(30, 20), a.version(40, 20), a.labels(5, "old"), a.labels(25, "new")}
	for range 200 {
		set, newest := desired.Set{}, int64(0)
		for _, st := range slices.Concat(all, all) { // the second round brings a Previous that came too early
			_ = set.Take(st, a.admins)
			latest, _ := set.Latest("shop")
			if latest.Serial < newest {
				t.Fatalf("it went back from %d to %d", newest, latest.Serial)
			}
			newest = latest.Serial
		}
		stored := desired.Set{}
		for group := range set {
			if err := stored.Load(set.Encode(group), a.admins.Founder); err != nil {
				t.Fatal(err)
			}
		}
		if got := describe(set) + "; " + describe(stored); got != "40 20 new; 40 20 new" {
			t.Fatalf("got %s", got)
		}
		random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	}
}

func TestARotationLetsNoHubGoBackButARecoveryOverrulesAThief(t *testing.T) {
	first := newAdmin(t)
	set, next := desired.Set{}, first.replacedBy(first.key)
	take := func(by admin, want string, statements ...desired.Statement) {
		t.Helper()
		for _, st := range statements {
			_ = set.Take(st, by.admins)
		}
		if got := describe(set); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
	take(first, "20 10 good", first.version(10, 0), first.version(20, 10), first.labels(5, "good"))
	take(next, "20 10 good", next.version(10, 0), first.version(30, 20), first.labels(30, "former"))

	const usedUp = 1 << 50
	take(next, fmt.Sprint(usedUp, " 20 thief"), next.version(usedUp, 20), next.labels(usedUp, "thief"))
	recovered := next.replacedBy(first.recovery)
	if targets := set.Targets(desired.Node{}, "", recovered.admins); !targets[0].Void || len(set.Floors(recovered.admins)) != 0 {
		t.Errorf("the thief's version still counts: %+v", targets)
	}
	take(recovered, "50 0 mine", recovered.version(50, 0), recovered.labels(50, "mine"), next.version(usedUp+1, 0))
}

func TestANewRecoveryKeyVoidsNothing(t *testing.T) {
	first := newAdmin(t)
	a, set := first.replacedBy(first.key), desired.Set{}
	old := a.labels(5, "old")
	later := a.handOver(a.recovery, message.Handover{Admin: a.key.Public(), Recovery: message.NewSigner(message.Recovery).Public()})
	_, _, _ = set.Take(a.version(10, 0), a.admins), set.Take(a.labels(6, "new"), a.admins), set.Take(old, later.admins)
	if got := describe(set); got != "10 0 new" || set.Targets(desired.Node{}, "", later.admins)[0].Void {
		t.Errorf("got %s, %+v", got, set.Targets(desired.Node{}, "", later.admins))
	}
}

func TestOldSecretsDoNotPileUp(t *testing.T) {
	a, set := newAdmin(t), desired.Set{}
	for serial := int64(10); serial < 200; serial += 10 {
		secrets := a.sign(desired.Statement{Serial: serial + 1, Secrets: &desired.Secrets{Deployment: "shop", For: serial, Node: "pi"}})
		if err := errors.Join(set.Take(secrets, a.admins), set.Take(a.version(serial, serial-10), a.admins)); err != nil {
			t.Fatal(err)
		}
	}
	previous, _ := set.Previous("shop")
	if _, kept := set.SecretsOf(previous, "pi"); !kept || len(set.All()) > 2+3 {
		t.Errorf("it has %d statements; the secrets for a rollback: %t", len(set.All()), kept)
	}
}

func TestANodeTakesThePartsForItsArchitecture(t *testing.T) {
	a, set := newAdmin(t), desired.Set{}
	parts := []desired.Part{{Name: "tools", Arch: "amd64"}, {Name: "tools", Arch: "arm64"}, {Name: "hutch", Arch: "amd64"}, {Name: "config"}}
	if err := set.Take(a.sign(desired.Statement{Serial: 1, Deployment: &desired.Deployment{Name: "shop", Parts: parts}}), a.admins); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, step := range set.Targets(desired.Node{}, "arm64", a.admins)[0].Steps {
		got = append(got, step.Name+" "+step.Arch)
	}
	if want := []string{"tools arm64", "hutch amd64", "config "}; !slices.Equal(got, want) { // a part that cannot suit is refused, not passed over
		t.Errorf("got %q, want %q", got, want)
	}
}
