//go:build board

package board

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/testboard"
)

// upgrading is a board whose state folder is on a card, which outlasts a power cut. Its system does not, so each boot installs the package.
type upgrading struct {
	*board
	whole    *testing.T // what lasts longer than one part belongs to this
	options  testboard.Options
	admin    admin
	broker   string
	releases string
	task     string // it is parked throughout
	proposal string
}

// The parts share one node, and each builds on those before it.
func TestBoardUpgradesItself(t *testing.T) {
	t.Parallel()
	files := t.TempDir()
	u := &upgrading{board: &board{shop: newShop(t)}, whole: t, releases: t.TempDir()}
	packReleases(t, files, u.releases)
	u.admin, u.broker = startFleet(t)
	u.options = testboard.Options{
		System: os.Getenv("BOARD"), GIC: os.Getenv("GIC"), Files: testboard.Pack(t, files, t.TempDir()+"/files"), Disk: testboard.NewDisk(t, 1<<30),
	}
	u.inOrder(t, []part{{"Join", u.join}, {"Broken", u.broken}, {"Good", u.good}, {"PowerCut", u.powerCut}, {"ParkedTask", u.parkedTask}})
}

// packReleases makes three releases from the package, and a package without what the test does not use.
func packReleases(t *testing.T, files, releases string) {
	onHost(t, "sh", "-ec", `
		dpkg-deb -R "$1" "$2" && cd "$2"
		lib=usr/lib/hutch/arm64
		rm -r DEBIAN/md5sums usr/share/doc $lib/hutch-infer $lib/hutch-mcp $lib/hutch-hub $lib/libonnxruntime.so.1
		dpkg-deb --root-owner-group -Znone -b . "$3/hutch.deb"
		pack() { echo "$1" >$lib/version && tar -c usr/bin usr/lib/hutch | gzip -1 >"$releases/$1.tar.gz"; }
		releases=$4
		for version in 9000.2 9000.3; do
			echo $version >>usr/bin/hutch
			pack $version
		done
		truncate -s 1M usr/bin/hutch
		rm -r $lib/images
		pack 9000.1`,
		"sh", builtPackage, t.TempDir(), files, releases)
}

// powerOn returns what installing the package has printed.
func (u *upgrading) powerOn(t *testing.T) string {
	u.Board = testboard.Boot(u.whole, u.options)
	u.showJournalOnFailure(u.whole)
	u.Forward(t, u.shop.address)
	u.Forward(t, u.broker)
	u.feed(t, "mkdir /etc/hutch /var/lib/hutch; cat >/etc/hutch/ca.pem", u.shop.ca)
	config := "vm: {accel: kvm}\napprovals: {hold: 1s}\nhosts: {shop.test: {address: '" + u.shop.address + "', ca: /etc/hutch/ca.pem}}\n"
	return u.feed(t, "cat >/etc/hutch/hutch.yaml; mount -o noatime "+testboard.DiskDevice+" /var/lib/hutch; dpkg -i /media/host/hutch.deb", config)
}

func (u *upgrading) join(t *testing.T) {
	u.powerOn(t)
	u.feed(t, "hutch secret set TOKEN --host shop.test", token)
	u.Run(t, "hutch join --allow upgrade --wait 10m "+u.admin.run(t, "hub", "invite", "pi-1"))
	u.task = u.start(t, grants+"steps: [run: 'curl -sS https://shop.test/begun; curl -sS https://shop.test/order -d 1']")
	u.proposal = u.awaitParked(t, u.task, "/order")
}

type answer struct{ ID, State, Reason string }

func (u *upgrading) send(t *testing.T, version string) (id string) {
	var sent []answer
	must(t, json.Unmarshal([]byte(u.admin.run(t, "fleet", "upgrade", u.releases+"/"+version+".tar.gz", "--all", "--wait", "0s", "--json")), &sent))
	return sent[0].ID
}

func (u *upgrading) awaitAnswer(t *testing.T, id string) (found answer) {
	eventually(t, "the upgrade has its answer", func() bool {
		var all []answer
		must(t, json.Unmarshal([]byte(u.admin.run(t, "fleet", "commands", "--all", "--json")), &all))
		for _, a := range all {
			if a.ID == id {
				found = a
			}
		}
		return found.State != "waiting" && found.State != "accepted"
	})
	return found
}

// wantRunning also checks that systemd has had no part in it, and that the program has gained no privilege.
func (u *upgrading) wantRunning(t *testing.T, program string) {
	contains(t, u.Run(t, `systemctl show hutch -p NRestarts -p ActiveState; cd /proc/$(systemctl show hutch -p MainPID --value)
		echo "user $(stat -c %U .) runs $(readlink exe)"; cat status`),
		"NRestarts=0", "ActiveState=active", "user hutch runs "+program+"\n", "CapEff:\t0000000000000000", "NoNewPrivs:\t1")
}

func (u *upgrading) broken(t *testing.T) {
	refusal := u.awaitAnswer(t, u.send(t, "9000.1"))
	equal(t, "the answer", refusal.State, "refused")
	contains(t, refusal.Reason, "hutch 9000.1 failed its trial", "it ended before it could start (signal: ")
	u.wantRunning(t, "/usr/bin/hutch")
}

func (u *upgrading) good(t *testing.T) {
	id := u.send(t, "9000.2")
	equal(t, "the answer", u.awaitAnswer(t, id), answer{ID: id, State: "done"})
	u.wantRunning(t, "/var/lib/hutch/releases/9000.2/bin/hutch")
	contains(t, u.admin.run(t, "fleet", "nodes"), "9000.2")
}

func (u *upgrading) powerCut(t *testing.T) {
	id := u.send(t, "9000.3")
	u.Run(t, `until grep -q '"phase":"checking"' /var/lib/hutch/releases/state.json && grep -q '9000.3 (on trial)' /var/lib/hutch/journal/current
		do sleep 1; done`)
	u.Cut()
	u.options.Disk.LoseCache(0.5, rand.New(rand.NewPCG(1, 1)))
	contains(t, u.powerOn(t), "the node has 9000.2 from its fleet")
	equal(t, "the answer", u.awaitAnswer(t, id), answer{ID: id, State: "done"})
	u.wantRunning(t, "/var/lib/hutch/releases/9000.3/bin/hutch")
	contains(t, u.admin.run(t, "fleet", "audit", "export", "pi-1"), "try hutch 9000.3 in place of 9000.2, again after: the node crashed or lost power")
	kept := strings.Fields(u.Run(t, "cd /var/lib/hutch/releases; ls -d 9*"))
	equal(t, "the releases that are kept during the probation", strings.Join(kept, " "), "9000.2 9000.3")
}

// parkedTask uses the package's command line, which is older than the node by now.
func (u *upgrading) parkedTask(t *testing.T) {
	u.Run(t, "hutch approve "+u.proposal)
	equal(t, "accelerator", u.await(t, u.task, "succeeded").Accel, "kvm")
	equal(t, "starts of the task", u.shop.count("GET /begun"), 1)
	equal(t, "writes", u.shop.count("POST /order"), 1)
	contains(t, u.admin.run(t, "fleet", "audit", "verify"), "verified")
}
