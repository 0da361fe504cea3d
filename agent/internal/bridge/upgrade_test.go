package bridge_test

import (
	"context"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/agent/internal/bridge"
	"github.com/hutch/hutch/agent/internal/upgrade"
	"github.com/hutch/hutch/internal/testpeer"
	"github.com/hutch/hutch/sync/link"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/operator"
	"github.com/hutch/hutch/sync/release"
	"github.com/hutch/hutch/sync/report"
	"github.com/hutch/hutch/sync/view"
)

// upgradable is a board that runs hutch 1.0. The test stands in for the process that watches a trial.
type upgradable struct {
	*board
	relay *testpeer.Relay
	store upgrade.Store
}

func newUpgradable(t *testing.T, settings string) upgradable {
	t.Parallel()
	mosquitto := testpeer.Mosquitto(t)
	relay, err := testpeer.NewRelay(mosquitto.Addr)
	check(t, err)
	t.Cleanup(relay.Close)
	b := newFleet(t, at(mosquitto.URL())).join("pi", at("mqtt://"+relay.Addr), settings)
	b.join.Allows = []string{link.AllowUpgrade}
	b.reboot()
	u := upgradable{b, relay, upgrade.Store{Home: b.Home}}
	u.restart()
	return u
}

func (u upgradable) restart() {
	u.fleet.Stop()
	u.fleet = bridge.Start(context.Background(), u.Parts, "1.0")
}

// upload gives the hub a release whose kernel has so many bytes, which do not compress.
func (u upgradable) upload(version, arch string, size int) message.Upgrade {
	kernel := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(kernel)
	r, err := operator.ReadRelease(tempFile(u.T, string(testpeer.Release(version, arch, map[string]string{"LIB/kernel": string(kernel)}))))
	u.Must(err)
	defer r.Close()
	u.Must(r.Upload(u.T.Context(), u.f.admin))
	return r.Body
}

func (u upgradable) sendRelease(size int) view.Command {
	return u.send(message.KindUpgrade, u.upload("2.0", runtime.GOARCH, size))
}

// holdTrial waits until the node asks for a trial, and stores an outcome.
func (u upgradable) holdTrial(outcome upgrade.Phase, cause string) {
	u.T.Helper()
	select {
	case <-u.fleet.UpgradeDue():
	case <-time.After(3 * time.Minute):
		u.T.Fatalf("no trial is due; the link is %+v", u.fleet.Status())
	}
	u.fleet.Stop()
	state := u.state()
	if state.Trial.Phase != upgrade.Due {
		u.T.Fatalf("the trial is %+v", state.Trial)
	}
	state.Trial.Phase, state.Trial.Cause = outcome, cause
	u.Must(u.store.Save(state))
}

func (u upgradable) state() upgrade.State {
	state, err := u.store.Load()
	u.Must(err)
	return state
}

func TestAReleaseThatANodeMustNotRunIsRefused(t *testing.T) {
	u := newUpgradable(t, "")
	refused := func(body message.Upgrade, reason string) {
		t.Helper()
		u.await(u.send(message.KindUpgrade, body), report.Refused, reason)
	}
	refused(u.upload("2.0", "riscv64", 1), `the release is for "riscv64", and this node is `+runtime.GOARCH)
	refused(u.upload("1.0~rc1", runtime.GOARCH, 1), "a node never goes back")
	refused(u.upload("1.0", runtime.GOARCH, 1), "another build of hutch 1.0")
	refused(message.Upgrade{Version: "../2.0", Arch: runtime.GOARCH}, "lacks a version")

	sound := u.upload("2.0", runtime.GOARCH, 300<<10)
	atHub := operator.HubDir(u.f.dir).Path("blobs", sound.Pack.SHA256)
	pack, err := os.ReadFile(atHub)
	check(t, err)
	pack[200<<10] ^= 1
	check(t, os.WriteFile(atHub, pack, 0o600))
	refused(sound, "arrived damaged")
	if _, err := os.Stat(u.Home.Path("releases", "2.0")); err == nil || u.state().Trial != nil {
		t.Error("the damaged release is kept")
	}
	check(t, os.Remove(atHub))
	refused(sound, "the hub does not have its data")

	check(t, os.WriteFile(u.Home.Path("filler"), make([]byte, 60<<20), 0o600))
	check(t, os.WriteFile(u.Home.Config(), []byte("limits: {space: 64MiB}"), 0o600))
	refused(u.upload("2.0", runtime.GOARCH, 3<<20), "space budget")

	u.join.Allows = []string{link.AllowApply}
	u.reboot()
	refused(sound, "--allow upgrade")
}

func TestTheReleaseThatANodeRunsIsNotFetched(t *testing.T) {
	u := newUpgradable(t, "")
	self, err := release.Digest("/proc/self/exe")
	check(t, err)
	absent := *message.BlobOf([]byte("the hub has no such pack"))
	u.await(u.send(message.KindUpgrade, message.Upgrade{Version: "1.0", Arch: runtime.GOARCH, Program: self, Pack: absent, Index: absent}), report.Done, "")
}

func TestAReleaseIsFetchedWithinTheDailyLimitAndOnlyOnce(t *testing.T) {
	const size = 2 << 20
	u := newUpgradable(t, "fleet: {push_daily: 1MiB}")
	sent := u.sendRelease(size)
	u.await(sent, report.Accepted, "by fleet.push_daily")
	if moved := u.relay.Down.Load(); moved > size*3/4 {
		t.Errorf("%d bytes have moved", moved)
	}
	check(t, os.WriteFile(u.Home.Config(), nil, 0o600))
	u.restart()
	u.holdTrial(upgrade.Failed, "it crashed")
	if moved := u.relay.Down.Load(); moved > size*5/4 {
		t.Errorf("%d bytes have moved", moved)
	}
	u.restart()
	eventually(t, "it goes on", func() bool { return !u.answer(sent).Paused() })
	u.await(sent, report.Refused, "hutch 2.0 failed its trial, and the node is back on 1.0: it crashed")
}

func (u upgradable) answer(sent view.Command) view.Command {
	now, err := u.f.admin.Await(u.T.Context(), sent, time.Now())
	u.Must(err)
	return now
}

func TestAReleaseThatAloneMissesTheHubIsGivenUp(t *testing.T) {
	u := newUpgradable(t, "")
	sent := u.sendRelease(1)
	eventually(t, "the release is given up", func() bool {
		if len(u.fleet.UpgradeDue()) > 0 {
			u.holdTrial(upgrade.Unreached, "no route")
			u.restart()
		}
		return u.answer(sent).State.Final()
	})
	u.await(sent, report.Refused, "no route (in 2 trials, and 1.0 reached it after each)")
}

func TestAnOutageIsNotHeldAgainstARelease(t *testing.T) {
	u := newUpgradable(t, "")
	sent := u.sendRelease(1)
	for outage := range 2 {
		u.holdTrial(upgrade.Unreached, "no route")
		u.relay.Cut()
		check(t, os.WriteFile(u.Home.Config(), []byte("fleet: {trial: 1s}"), 0o600))
		u.restart()
		time.Sleep(2 * time.Second) // the outage must outlast the time in which the old version is to reach the hub
		u.relay.Mend()
		eventually(t, "the node has judged the trial", func() bool { return u.state().Trial.Phase != upgrade.Unreached })
		if u.state().Trial.Misses != 0 {
			t.Fatalf("outage %d counts against the release", outage)
		}
		u.Must(os.WriteFile(u.Home.Config(), nil, 0o600))
	}
	u.holdTrial(upgrade.Failed, "in the end")
	u.restart()
	u.await(sent, report.Refused, "in the end")
}

func TestAReleaseThatIsNoLongerWantedIsRemoved(t *testing.T) {
	u := newUpgradable(t, "")
	_, err := u.store.Stage(upgrade.Release{Version: "2.0"}, "a-recalled-command", func(string) error { return nil })
	check(t, err)
	u.restart()
	if _, err := os.Stat(u.Home.Path("releases", "2.0")); err == nil {
		t.Error("it is kept")
	}
}

func TestAProbeOfTheHubTakesNoCommandAndReportsNothing(t *testing.T) {
	u := newUpgradable(t, "")
	u.ask()
	u.fleet.Stop()
	sent := u.send(message.KindUnschedule, message.Target{Schedule: "none"})
	u.Add("unreported", 0)
	check(t, bridge.ProbeHub(t.Context(), u.Parts))
	tasks, err := operator.Get[view.Page[view.Task]](t.Context(), u.f.admin, "/tasks?all=1")
	if err != nil || len(tasks.Items) > 0 || u.answer(sent).State != report.Waiting {
		t.Errorf("the hub has %+v (%v) and %+v", tasks.Items, err, u.answer(sent))
	}

	u.relay.Cut()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := bridge.ProbeHub(ctx, u.Parts); err == nil || !strings.Contains(err.Error(), "it did not reach the hub") {
		t.Errorf("with no broker: %v", err)
	}
}
