package bridge_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/mqtt"
	"github.com/hutch/hutch/internal/testpeer"
	"github.com/hutch/hutch/sync/desired"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/operator"
	"github.com/hutch/hutch/sync/report"
	"github.com/hutch/hutch/sync/view"
	"github.com/hutch/hutch/vm/image"
)

const (
	shop = `
name: shop
select: {job: shop}
config: {policy: [{read: "https://a.test/**"}]}
secrets: {TOKEN: {file: token, hosts: [a.test]}}
tasks: [count.yaml]
`
	shopHolds = "policy [read: https://a.test/**], TOKEN=one, schedule count"
	canaries  = "rollout: {first: {ring: canary}, soak: 0s}\n"
	lacks     = `\(it lacks the secrets.*\)`
)

func newShop(t *testing.T) site {
	s := newSite(t)
	s.write("token", "one")
	s.task("count", "echo counted")
	return s
}

func TestOnlyTheAdminsLabelsBringADeployment(t *testing.T) {
	s := newShop(t)
	claimer := s.boardBy(s.invite("claimer", 0, ""), "claimer", "labels: {job: shop}")
	first := s.boardBy(s.invite("farm", 5, "job=shop"), "farm-1", "")
	s.deploy(shop)
	s.await("converged; farm-1 converged 1")
	first.wantHolds(shopHolds)
	claimer.wantHolds("")
	if err := s.desired().CheckClaimed([]operator.Node{claimer.view()}, []string{"job=shop"}); err == nil {
		t.Error("a config's secrets may go to a node that only claims the label")
	}

	// A reflashed board has its name's labels, and waits for secrets under its new key.
	first.fleet.Stop()
	reflashed := s.board("farm-1", "ring=canary")
	s.await("waiting; farm-1 waiting 0 " + lacks)
	reflashed.wantHolds("")
	eventually(t, "that is a problem", func() bool { return strings.Contains(fmt.Sprint(reflashed.view().Problems), "lacks the secrets") })
	if again := s.deploy(shop); again.Deployment.Version != 1 {
		t.Errorf("the same file made version %d", again.Deployment.Version)
	}
	s.await("converged; farm-1 converged 1")
	reflashed.wantHolds(shopHolds)
	if got := desired.FormatLabels(reflashed.view().AdminLabels); got != "job=shop,ring=canary" {
		t.Errorf("its labels are %s", got)
	}

	// A board that picks that name for itself gets nothing by it.
	reflashed.fleet.Stop()
	check(t, s.admin.Revoke(t.Context(), []operator.Node{reflashed.view()}, nil, false))
	squatter := s.boardBy(s.invite("farm", 5, ""), "farm-1", "")
	s.label(claimer, "job=shop")
	s.deploy(shop)
	s.await("converged; claimer converged 1")
	squatter.wantHolds("")

	s.label(claimer, "")
	s.await(`waiting \(no node has its labels.*\)`)
	claimer.wantHolds("")
}

func TestAVersionReplacesTheOneBeforeAndARemovalPutsBackTheOwners(t *testing.T) {
	s := newShop(t)
	const owners = "policy [read: https://own.test/**]"
	b := s.boardBy(s.invite("pi", 0, "job=shop"), "pi", `policy: [{read: "https://own.test/**"}]`)
	s.task("sweep", "echo swept")
	withImage := func(name string) string {
		s.write(name+"/file", name)
		return fmt.Sprintf("%simages: {%s: %[2]s}\n", shop, name)
	}
	s.deploy(strings.Replace(withImage("v1"), "[count.yaml]", "[count.yaml, sweep.yaml]", 1))
	s.await("converged; pi converged 1")
	b.wantHolds("policy [read: https://a.test/**], TOKEN=one, image v1, schedule count, schedule sweep")

	s.write("token", "two")
	s.deploy(withImage("v2"))
	s.await("converged; pi converged 2")
	b.wantHolds("policy [read: https://a.test/**], TOKEN=two, image v1, image v2, schedule count")
	if installs := b.Records("count: every"); installs != 1 {
		t.Errorf("a task that did not change was installed %d times", installs)
	}

	s.rollBack()
	s.await("converged; pi converged 3")
	b.wantHolds("policy [read: https://a.test/**], TOKEN=one, image v1, image v2, schedule count, schedule sweep")
	if imports := b.Records("import image v1"); imports != 1 {
		t.Errorf("going back took %d imports in all", imports)
	}

	s.deploy(withImage("v3"))
	s.await("converged; pi converged 4")
	b.wantHolds("policy [read: https://a.test/**], TOKEN=two, image v1, image v3, schedule count")

	s.change(func(d *operator.Desired) error { return d.Remove(t.Context(), "shop") })
	s.await("")
	b.wantHolds(owners)
}

func TestANodeKeepsTheLastGoodVersion(t *testing.T) {
	s := newShop(t)
	b := s.board("pi", "job=shop")
	s.write("big.yaml", "{name: big, every: 1h, image: missing, steps: [{run: echo}]}")
	broken := strings.NewReplacer("a.test/**", "a.test/new/**", "count.yaml", "big.yaml").Replace(shop)
	s.deploy(broken)
	s.await(`failed; pi failed 0 \(schedule big: .*missing.*\)`)
	eventually(t, "the first version is undone", func() bool { return b.holds() == "" })

	s.deploy(shop)
	s.await("converged; pi converged 2")
	s.write("token", "two")
	s.deploy(broken)
	s.await(`failed; pi failed 2 \(schedule big: .*\)`)
	eventually(t, "the node is back", func() bool { return b.holds() == shopHolds })

	// Once the cause is gone, the next start is a retry.
	_, err := b.Images.Import(t.Context(), image.Image{Name: "missing", Arch: runtime.GOARCH}, 1<<20, func(yield func(io.Reader, error) bool) {
		yield(bytes.NewReader(make([]byte, 1024)), nil)
	})
	check(t, err)
	b.reboot()
	s.await("converged; pi converged 3")
	b.wantHolds("policy [read: https://a.test/new/**], TOKEN=two, image missing, schedule big")
}

func TestWhatADeploymentSetsIsItsAlone(t *testing.T) {
	s := newShop(t)
	b := s.board("pi", "job=shop")
	s.deploy(shop)
	s.await("converged; pi converged 1")
	for _, selected := range []string{"{}", "{job: shop, site: north}"} {
		_, err := s.tryDeploy("{name: other, config: {policy: []}, select: " + selected + "}")
		if !strings.Contains(fmt.Sprint(err), "both set config policy") {
			t.Errorf("for %s: %v", selected, err)
		}
	}
	s.deploy("{name: other, config: {policy: []}, select: {site: north}}")
	if err := s.desired().SetLabels(b.view(), labelsOf("job=shop site=north")); !strings.Contains(fmt.Sprint(err), "both set config policy") {
		t.Errorf("a label that brings both: %v", err)
	}
	b.await(b.send(message.KindApply, message.Apply{Version: 1, Config: "policy: []"}), report.Refused, "the deployment shop sets config policy")
	b.await(b.send(message.KindUnschedule, message.Target{Schedule: "count"}), report.Refused, "the deployment shop sets schedule count")
	b.await(b.send(message.KindRemove, desired.Removal{Claims: map[desired.Claim]string{"config policy": ""}}), report.Refused, "only a deployment")
	b.await(b.send(message.KindApply, message.Apply{Version: 1, Config: "approvals: {expire: 2h}"}), report.Done, "")

	// A change on the board is put right.
	b.Must(errors.Join(b.Secrets.Remove("TOKEN"), b.Schedules.Remove(taskstore.Principal{Admin: true}, "count", nil)))
	b.reboot()
	eventually(t, "all is back", func() bool { return b.holds() == shopHolds })

	// Its name's labels and its token's meet only on the board.
	b.fleet.Stop()
	both := s.board("pi", "site=north")
	eventually(t, "one is refused", func() bool {
		return strings.Contains(fmt.Sprint(both.view().Problems), "sets config policy on this node too")
	})
	s.label(both, "job=shop")
	s.deploy(shop)
	s.await("converged; pi converged 1")
	both.wantHolds(shopHolds)
}

func TestAHubCanNeitherForgeNorRollBack(t *testing.T) {
	s := newShop(t)
	b := s.board("pi", "job=shop")
	old := s.deploy(shop)
	s.deploy(strings.Replace(shop, "a.test/**", "a.test/less/**", 1))
	s.deploy(strings.Replace(shop, "a.test/**", "a.test/least/**", 1))
	s.await("converged; pi converged 3")
	want := b.holds()

	forged := old
	forged.Serial += 1e9
	forged.Admins = nil
	signed, err := message.NewSigner(message.Admin).Sign(message.Message{Fleet: s.admin.Fleet(), To: message.Anyone, Kind: message.KindDesired}, forged, nil)
	check(t, err)
	b.reboot()
	s.await("converged; pi converged 3")
	b.ask()
	b.forge(old.Signed, string(signed))
	b.wantHolds(want)
	if err := s.hub.Load().Desired.Take([]string{string(signed)}); err == nil {
		t.Error("the hub takes a forgery")
	}

	// Nor does a new board take what was out of date when its token was made.
	late := s.board("late", "")
	late.forge(old.Signed)
}

func TestARolloutWaitsForItsFirstNodesAndStopsWhenTheyFail(t *testing.T) {
	s := newShop(t)
	rest := s.board("rest", "job=shop")
	s.deploy(shop + canaries)
	s.await(`rolling-out \(none of its nodes has ring=canary.*\); rest waiting 0 \(held back by the rollout\)`)
	canary := s.board("canary", "job=shop ring=canary")
	s.deploy(shop + canaries)
	s.await("converged; canary converged 1; rest converged 1")

	s.task("count", "exit 3")
	s.deploy(shop + canaries)
	const stopped = `stopped \(canary: schedule count fails.*\); canary converged 2 \(.*\)`
	s.await(stopped + `; rest waiting 1 \(held back by the rollout\)`)
	s.restartHub()
	late := s.board("late", "job=shop")
	s.change(func(d *operator.Desired) error {
		latest, _ := d.InForce("shop")
		_, err := d.Serve(operator.Draft{Deployment: *latest.Deployment, Values: func(string) ([]api.Secret, error) {
			return []api.Secret{{Name: "TOKEN", Value: "one", Hosts: []api.Binding{{Host: "a.test"}}}}, nil
		}})
		return err
	})
	s.await(stopped + `; late waiting 1 \(held back by the rollout\); rest waiting 1 \(held back by the rollout\)`)

	// The same file starts the rollout again, and only a good run can end that.
	s.deploy(shop + canaries)
	s.await(`rolling-out \(waits for canary\); canary converged 2; .*`)
	canary.await(canary.send(message.KindRunSchedule, message.Target{Schedule: "count"}), report.Done, "")
	s.await(stopped + `; late waiting 1 .*; rest waiting 1 .*`)

	// The errors of the version before do not count against the next.
	s.task("count", "echo mended")
	canary.fleet.Stop()
	s.deploy(shop + canaries)
	s.await(`rolling-out \(waits for canary\).*; rest waiting 1 \(held back by the rollout\)`)
	canary.boot()
	s.await("converged; canary converged 3; late converged 3; rest converged 3")
	for b, fails := range map[*board]bool{canary: true, rest: false, late: false} {
		if count, err := b.Schedules.Get("count"); err != nil || count.Failures > 0 != fails {
			t.Errorf("%s had %d failed runs (%v)", b.name, count.Failures, err)
		}
	}
}

func TestAWithdrawnTokenBringsSecretsOnlyToNodesThatTheAdminKnows(t *testing.T) {
	s := newShop(t)
	token := s.invite("farm", 5, "job=shop")
	s.boardBy(token, "farm-seen", "")
	s.desired()
	unseen := s.boardBy(token, "farm-unseen", "") // the admin cannot tell it from one that the hub makes up later
	check(t, s.admin.Withdraw(t.Context(), []string{"farm"}, nil))
	s.deploy(shop)
	s.await("waiting; farm-seen converged 1; farm-unseen waiting 0 " + lacks)
	if err := s.desired().Withheld(nil); !strings.Contains(fmt.Sprint(err), "no secrets go to farm-unseen,") {
		t.Errorf("the admin is told: %v", err)
	}
	s.label(unseen, "job=shop")
	s.deploy(shop)
	s.await("converged; farm-seen converged 1; farm-unseen converged 1")
}

func TestOnlyALaterDeployEndsTheGuardOfARestore(t *testing.T) {
	s := newShop(t)
	b := s.board("pi", "job=shop")
	s.deploy(shop)
	s.await("converged; pi converged 1")
	b.fleet.Stop()
	s.task("count", "echo changed")
	s.deploy(shop)
	_, err := b.Schedules.MarkRestored()
	check(t, err)
	b.boot()
	s.await(`waiting; pi waiting 1 \(since a restore.*\)`)
	s.deploy(shop)
	s.await("converged; pi converged 2")
}

func TestDeploymentsOutlastARotation(t *testing.T) {
	s := newShop(t)
	first := s.board("pi", "job=shop")
	old := s.deploy(shop)
	s.await("converged; pi converged 1")
	check(t, s.admin.RotateAdmin(t.Context()))
	s.desired()
	first.fleet.Stop()
	reflashed := s.board("pi", "")
	s.await("waiting; pi waiting 0 " + lacks)
	s.deploy(shop)
	s.await("converged; pi converged 1")
	reflashed.wantHolds(shopHolds)
	reflashed.forge(old.Signed)
}

func TestTheAdminRefillsAHubThatHasLostItsDeployments(t *testing.T) {
	s := newShop(t)
	b := s.board("pi", "job=shop")
	s.stopHub()
	database := operator.HubDir(s.dir).Path("hub.db")
	before, err := os.ReadFile(database)
	check(t, err)
	s.startHub()
	s.deploy(shop)
	s.await("converged; pi converged 1")
	s.stopHub()
	check(t, os.WriteFile(database, before, 0o600))
	s.startHub()
	s.await("")
	b.wantHolds(shopHolds)
	s.desired()
	s.await("converged; pi converged 1")
}

func TestAnOutageDoesNotUndoAConfig(t *testing.T) {
	s := newSite(t)
	other, err := testpeer.NewRelay(strings.TrimPrefix(s.admin.Broker.URLs[0], "mqtt://"))
	check(t, err)
	t.Cleanup(other.Close)
	b := s.boardBy(s.invite("pi", 0, ""), "pi", "fleet: {trial: 1s}")

	// Each config goes straight to the broker, as if the hub had gone down just after sending it.
	during := func(version int64, config string) view.Command {
		s.stopHub()
		m := message.Message{Fleet: s.admin.Fleet(), To: b.fleet.Status().Address, Kind: message.KindApply, ID: message.NewID()}
		m.Expires = time.Now().Unix() + 3600
		signed, err := s.admin.Signer.Sign(m, message.Apply{Version: version, Config: config}, nil)
		conn, dialErr := mqtt.Dial(t.Context(), s.admin.Broker, mqtt.Client{ID: message.NewID()})
		check(t, errors.Join(err, dialErr))
		defer conn.Close()
		check(t, conn.Publish(t.Context(), mqtt.Message{Topic: message.Topic(m.Fleet, "pi", message.TopicDown), Payload: signed}))
		return view.Command{ID: m.ID, Node: "pi"}
	}
	awaitDone := func(sent view.Command) {
		s.startHub()
		eventually(t, "the hub has the answer", func() bool {
			_, err := s.admin.Await(t.Context(), sent, time.Now())
			return err == nil
		})
		b.await(sent, report.Done, "")
	}
	sent := during(1, "policy: []")
	eventually(t, "it is kept", func() bool { return b.Records(`"method":"apply"`) == 2 })
	b.wantHolds("policy []")
	awaitDone(sent)

	sent = during(2, "fleet: {brokers: [mqtt://"+other.Addr+"]}")
	eventually(t, "it is put off", func() bool { return b.Records("tried again") > 0 })
	b.Must(os.WriteFile(b.Home.Config(), []byte("fleet: {trial: 3m}"), 0o600)) // so that the retry does not depend on this machine's speed
	awaitDone(sent)
	if got := b.fleet.Status().Broker; !strings.Contains(got, other.Addr) {
		t.Errorf("the node uses %s", got)
	}
}
