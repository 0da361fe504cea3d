package e2e

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// zeroPage overwrites the page of a file that holds an offset.
func zeroPage(t *testing.T, path string, offset int) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(t, err)
	_, err = file.WriteAt(make([]byte, os.Getpagesize()), int64(offset/os.Getpagesize()*os.Getpagesize()))
	must(t, errors.Join(err, file.Close()))
}

func (n *node) problems() string {
	return strings.Join(decode[struct{ Problems []string }](n, "status").Problems, "\n")
}

func TestNeitherALostMetaPageNorAnOlderDatabaseRepeatsAWrite(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	n := newNode(t, s.hosts)
	database := n.home + "/hutch.db"
	id := n.shopTask("checkpoints: false", "post hold/order")
	write := n.awaitProposal(id, "pending").ID
	older := readFile(t, database)
	n.approveAside(write)
	s.await("POST", "/hold/order")
	n.kill()
	s.open("/hold/order")

	wantUnknown := func(folder string) {
		t.Helper()
		n.start()
		equal(t, "the write", n.proposals()[0].State, "unknown")
		equal(t, "its task", n.task(id).State, "failed")
		contains(t, n.problems(), "has repaired its database", folder, "older than what the node last acknowledged", "may or may not have been done: 1")
		n.fails(1, []string{"approve", write}, "may have been sent")
		s.wantWrites("/hold/order", 1)
	}
	const txid = 64 // within a meta page
	content, newest := []byte(readFile(t, database)), 0
	if second := os.Getpagesize(); binary.LittleEndian.Uint64(content[second+txid:]) > binary.LittleEndian.Uint64(content[txid:]) {
		newest = second
	}
	zeroPage(t, database, newest)
	wantUnknown("damaged-1")

	n.stop()
	writeFile(t, database, older)
	wantUnknown("damaged-2")
	equal(t, "the file that is kept", readFile(t, n.home+"/damaged-2/hutch.db"), older)

	n.fails(1, []string{"settle", "--url", "*/hold/*", "--sent"}, "--yes")
	contains(t, n.ok("settle", "--url", "*/hold/*", "--sent", "--yes"), "settled as sent")
}

func TestANodeRepairsDamageWhileItRunsAndTellsItsHub(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	n := stoppedNode(t, "")
	n.start()
	f.enrol(n, "pi-1")
	before := f.member("pi-1").Address
	for i := range 30 {
		n.setSecret(fmt.Sprint("NUMBER_", i), "value", "--host", "a.test")
	}
	f.awaitSameLog(n, "pi-1")
	content := readFile(t, n.home+"/hutch.db")
	for at, found := 0, 0; found >= 0; at += found + 1 { // a free page may hold it too
		if found = strings.Index(content[at:], "set secret NUMBER_3 "); found >= 0 {
			zeroPage(t, n.home+"/hutch.db", at+found)
		}
	}
	n.run("audit") // which meets the page

	eventually(t, "the hub hears of the repair", func() bool {
		return strings.Contains(strings.Join(f.member("pi-1").Problems, ""), "has repaired its database")
	})
	if now := f.member("pi-1"); now.Address == before || now.Alarm != "" {
		t.Errorf("the node is %+v", now)
	}
	f.awaitSameLog(n, "pi-1")
	contains(t, n.ok("audit"), "a page of its table audit is unreadable", "NUMBER_29")
	contains(t, f.ok("fleet", "audit", "export", before), "NUMBER_3 ")
}

func TestADamagedStateFallsBackToThePreviousOne(t *testing.T) {
	t.Parallel()
	n := newNode(t, "")
	count := sh(`n=$(cat /state/n || echo 0); echo $((n+1)) | tee /state/n`, "--name", "count", "--state", "1MiB", "--no-checkpoints")
	n.ok(count...)
	first, _ := filepath.Glob(n.home + "/states/*")
	equal(t, "the second count", n.ok(count...), "2")
	all, _ := filepath.Glob(n.home + "/states/*")
	zeroPage(t, slices.DeleteFunc(all, func(path string) bool { return path == first[0] })[0], 0)

	r := n.run(count...)
	equal(t, "the count after the damage", r.stdout, "2\n")
	contains(t, r.stderr, "goes back to its previous version")
	contains(t, n.problems(), "the /state of count was damaged")
}

func TestACrashLosesNoReadAndResetsNoRate(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	n := newNode(t, s.hosts+strings.Replace(standingApproval, "approvers: 0", "approvers: 0, rate: 2/h", 1))
	id := n.shopTask("checkpoints: false", "post one; post two; get hold/read; post three")
	s.await("GET", "/hold/read")
	n.kill()
	s.open("/hold/read")
	n.start()

	contains(t, n.finalLog(id), "the rate of 2 in 1h0m0s is used up", "status 429")
	equal(t, "writes", len(s.requests("POST")), 2)
	reads := slices.DeleteFunc(n.audit("request"), func(r record) bool { return r.Method != "GET" })
	equal(t, "reads in the log", len(reads), len(s.requests("GET")))
	contains(t, n.audit("gap")[0].Detail, "task "+id, "https://shop.test/**")
}

func TestDamagedInputsOutputsAndRepliesAreNeverUsed(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	n := newNode(t, s.hosts+standingApproval)
	n.file("input", "an input")
	id := n.shopTask("checkpoints: false\ninputs: [input]", "post order; cp input /out")
	n.finalLog(id)
	zeroPage(t, n.home+"/tasks/"+id+"/out.tar", 0)
	n.fails(1, []string{"cp", id + ":/out", "."}, "out.tar is damaged")

	zeroPage(t, n.home+"/proposals/"+n.proposals()[0].ID+".reply", 0)
	n.ok("rewind", id, "0")
	contains(t, n.finalLog(id), "its reply is lost; do not send it again")
	s.wantWrites("/order", 1)

	zeroPage(t, n.home+"/tasks/"+id+"/inputs.tar", 0)
	n.ok("rewind", id, "0")
	contains(t, n.awaitState(id, "failed").Reason, "inputs.tar is damaged")
}

func TestTheRunsOfAScheduleAndTheirChildrenShareARate(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	n := newNode(t, s.hosts+standingApproval)
	n.ok("run", n.file("pump.yaml", `
name: pump
every: 1s
grants: [{write: "https://shop.test/**", rate: 3/h}]
steps:
  - run: curl -fsS -d $HUTCH_TASK https://shop.test/own && hutch-guest run --inherit -- curl -fsS -d $HUTCH_TASK https://shop.test/child`))
	n.awaitSchedule("a run is refused, or none is", func(pump scheduled) bool { return pump.LastError != "" || len(s.requests("POST")) > 3 })
	n.ok("schedule", "rm", "pump")
	equal(t, "writes", len(s.requests("POST")), 3)
}
