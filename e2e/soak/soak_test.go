//go:build faults

package soak

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

var count = flag.Int("tasks", 2000, "how many tasks to run in a row")

const (
	keptTasks   = 6
	keptRecords = 100
	mebibyte    = 1 << 20
	// round is how many tasks it takes to run each kind once.
	round = 10
)

const config = `
hosts: {a.test: {address: %q}}
retention: {tasks: %d, records: %d}
policy:
  - {read: "http://a.test/**"}
  - {write: "http://a.test/**", approvers: 0}
`

// runTask runs one of the kinds that end in different ways, or that leave different things.
func (n *node) runTask(number int) {
	n.t.Helper()
	sh := func(code int, script string, flags ...string) string {
		n.t.Helper()
		return n.exits(code, slices.Concat([]string{"run", "--name", fmt.Sprint("soak-", number)}, flags, []string{"--", "sh", "-ec", script})...)
	}
	switch number % round {
	case 0:
		sh(0, "echo note >note; hutch-guest attach note; curl -fs -d body http://a.test/order 'http://a.test/next'", "--write", "http://a.test/**")
	case 2:
		sh(22, "curl -fs 'http://a.test/[1-20]'; curl -fs http://b.test/refused", "--read", "http://a.test/**")
	case 4:
		sh(0, "hutch-guest checkpoint saved")
	case 6:
		id := sh(0, "sleep 1000", "-d")
		eventually(n.t, func() error {
			var task struct{ State string }
			n.decode(&task, "show", id)
			if task.State != "running" {
				return fmt.Errorf("task %s is %s", id, task.State)
			}
			return nil
		})
		n.exits(0, "cancel", id)
	case 8:
		sh(0, "cp input /out", "--in", "input")
	default:
		if said := sh(0, fmt.Sprint("echo ", number), "--no-checkpoints"); said != fmt.Sprint(number) {
			n.t.Fatalf("task %d printed %q", number, said)
		}
	}
}

// settle waits until no VM is left and retention has caught up.
func (n *node) settle() {
	n.t.Helper()
	eventually(n.t, func() error {
		var tasks []struct{}
		n.decode(&tasks, "ps", "--all")
		if len(tasks) > keptTasks {
			return fmt.Errorf("%d tasks are kept, and the limit is %d", len(tasks), keptTasks)
		}
		if left := n.processes(); len(left) > 0 {
			return fmt.Errorf("processes are left: %s", left)
		}
		return nil
	})
}

func TestTasksInARowLeaveNothingBehind(t *testing.T) {
	if *count < 3*round || *count%round != 0 {
		t.Fatalf("-tasks must be a multiple of %d, and at least %d", round, 3*round)
	}
	var writes atomic.Int64
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			writes.Add(1)
		}
		w.Header().Set("Connection", "close") // a pooled connection would count as a leak
		_, _ = io.WriteString(w, "done\n")
	}))
	defer upstream.Close()
	n, began := startNode(t, fmt.Sprintf(config, upstream.Listener.Addr(), keptTasks, keptRecords)), time.Now()
	// Inputs and outputs that stayed would pass the allowance below within one round.
	must(t, os.WriteFile(n.dir+"/input", make([]byte, 2*mebibyte), 0o600))

	// The first round starts whatever the node starts once.
	for number := range round {
		n.runTask(number)
	}
	n.settle()
	first, descriptors := n.runtime(), n.descriptors()
	for range 5 { // the least of several looks, since a call's own connection takes a moment to go
		time.Sleep(100 * time.Millisecond)
		if now := n.runtime(); now.Goroutines < first.Goroutines {
			first = now
		}
		if now := n.descriptors(); len(now) < len(descriptors) {
			descriptors = now
		}
	}
	files, firstSize := n.files()

	// The database grows by steps of 1 MiB until the log is first pruned, and the kept tasks are not always the same kinds.
	const allowance = 3 * mebibyte
	largest := firstSize
	for number := round; number < *count; number++ {
		n.runTask(number)
		if done := number + 1; done%(20*round) == 0 || done == *count {
			n.settle()
			_, size := n.files()
			largest = max(largest, size)
			t.Logf("%d tasks in %v: the state folder has %d KiB", done, time.Since(began).Round(time.Second), size>>10)
		}
	}
	if largest > firstSize+allowance {
		t.Errorf("the state folder grew from %d to %d KiB", firstSize>>10, largest>>10)
	}
	if want := int64(2 * *count / round); writes.Load() != want {
		t.Errorf("the upstream got %d writes, want %d", writes.Load(), want)
	}

	var last runtimeState
	eventually(t, func() error {
		if last = n.runtime(); last.Goroutines > first.Goroutines {
			return fmt.Errorf("goroutines: %d after one round, and now %d:\n%s", first.Goroutines, last.Goroutines, last.Stacks)
		}
		if now := n.descriptors(); len(now) > len(descriptors) {
			return fmt.Errorf("descriptors after one round:\n%q\nand now:\n%q", descriptors, now)
		}
		now, _ := n.files()
		if left := slices.DeleteFunc(now, func(path string) bool { return slices.Contains(files, path) }); len(left) > 0 {
			return fmt.Errorf("files are left: %q", left)
		}
		return nil
	})
	if last.Heap > first.Heap+mebibyte {
		t.Errorf("the live heap grew from %d to %d KiB", first.Heap>>10, last.Heap>>10)
	}
	verified := n.exits(0, "audit", "verify")
	n.stop()

	rows := n.rows()
	if rows["tasks"] == 0 || rows["audit"] == 0 {
		t.Errorf("the kept tasks and records are not among the rows: %v", rows)
	}
	for bucket, held := range rows {
		most := 3 * keptTasks
		if strings.HasPrefix(bucket, "audit") {
			most = 2*(keptRecords+1024) + 64 // records go 1,024 at a time, and each has two hashes
		}
		if held > most {
			t.Errorf("the bucket %s has %d rows, want at most %d", bucket, held, most)
		}
	}
	t.Logf("after %d tasks and after %d: %d and %d goroutines, at most %d descriptors, %d and %d KiB of live heap; no process and no stray file",
		round, *count, first.Goroutines, last.Goroutines, len(descriptors), first.Heap>>10, last.Heap>>10)
	t.Logf("state folder: %d KiB, and at most %d KiB; %d tasks and %d records kept; %s", firstSize>>10, largest>>10, rows["tasks"], rows["audit"], verified)
}
