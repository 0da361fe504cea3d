package node_test

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/hutch/hutch/agent/internal/bridge"
	"github.com/hutch/hutch/agent/internal/events"
	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/agent/internal/node/nodetest"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/vm/vmtest"
)

// This is the only file of the life tests that opens a node or calls it.

var owner = taskstore.Principal{UID: uint32(os.Getuid()), Name: "ann", Admin: true}

// rig is a real node, with its gate, approvals and database, on fake VMs and with one upstream on loopback.
type rig struct {
	t    *testing.T
	vms  *vmtest.Driver
	shop *shop
	home home.Dir
	node *node.Node
	stop func() // stops the node cleanly, and verifies its audit log
}

// newRig takes lines of hutch.yaml.
func newRig(t *testing.T, settings string) *rig {
	t.Parallel()
	r := &rig{t: t, vms: vmtest.NewDriver(), shop: newShop(t)}
	hosts := fmt.Sprintf("hosts: {shop.test: {address: %q}}\n", r.shop.address)
	r.home = nodetest.NewHome(t, hosts+settings)
	r.start()
	return r
}

func (r *rig) start() {
	r.t.Helper()
	n, err := node.Open(node.Setup{Home: r.home, Config: config.NewFile(r.home.Config()), Driver: r.vms, Hub: bridge.Hub(r.home)})
	r.must(err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { n.Run(ctx) })
	r.node = n
	r.stop = sync.OnceFunc(func() {
		cancel()
		running.Wait()
		if err := errors.Join(verify(n.DB), n.Close()); err != nil {
			r.t.Error(err)
		}
		equal(r.t, "VMs after the node has stopped", r.vms.Machines(), 0)
	})
	r.t.Cleanup(r.stop)
}

func verify(db *audit.DB) error {
	seal, err := db.Seal()
	if err != nil {
		return err
	}
	export, _ := json.Marshal(seal)
	err = db.Each(seal.Pruned.Size, seal.Size, func(record []byte) error {
		export = fmt.Appendf(export, "\n%s", record)
		return nil
	})
	_, unsound := audit.Verify(bytes.NewReader(export), db.Key())
	return errors.Join(err, unsound)
}

// crash moves to a copy of the home as it is now, and disposes of the node and its VMs. No commit can come during the copy.
func (r *rig) crash() {
	r.t.Helper()
	copied := home.Dir(r.t.TempDir())
	r.must(r.node.DB.Commit(func(*audit.Tx) error { return copyFolder(string(copied), string(r.home)) }))
	r.vms.Crash(errors.New("its node has crashed"))
	r.shop.hangUp()
	r.stop()
	r.home = copied
}

// submit takes lines of a task file, and a script for each step. The steps are named s1, s2 and so on.
func (r *rig) submit(keys string, scripts ...string) (id string) {
	r.t.Helper()
	file := keys + "\ngrants: [{read: 'http://shop.test/**'}, {write: 'http://shop.test/orders'}]\nsteps:\n"
	for i, script := range scripts {
		file += fmt.Sprintf("  - {name: s%d, run: %q}\n", i+1, script)
	}
	spec, err := task.Parse("life.yaml", []byte(file))
	r.must(err)
	submitted, err := r.node.Queue.Submit(r.t.Context(), owner, api.Submission{Spec: *spec}, strings.NewReader(""))
	r.must(err)
	return submitted.ID
}

func (r *rig) task(id string) api.Task {
	r.t.Helper()
	found, _, err := r.node.Tasks.Find(id, taskstore.Everyone)
	r.must(err)
	return found
}

// log returns one stream of a task's log.
func (r *rig) log(id, stream string) (text string) {
	r.t.Helper()
	r.must(r.node.Events.Follow(r.t.Context(), id, events.Watch{Log: true}, func(event api.Event) error {
		if event.Stream == stream {
			text += string(event.Data)
		}
		return nil
	}))
	return text
}

// outputs is what was collected from /out, as "NAME: CONTENT" for each file.
func (r *rig) outputs(id string) (files string) {
	r.t.Helper()
	var packed bytes.Buffer
	r.must(r.node.Tasks.Outputs(id, &packed))
	for archive := tar.NewReader(&packed); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		r.must(err)
		content, err := io.ReadAll(archive)
		r.must(err)
		files += fmt.Sprintf("%s: %s", header.Name, content)
	}
}

// checkpoints is the names of a task's checkpoints, oldest first.
func (r *rig) checkpoints(id string) string {
	r.t.Helper()
	listed, err := r.node.Tasks.Checkpoints(id)
	r.must(err)
	return words(listed, func(c api.Checkpoint) any { return c.Name })
}

func (r *rig) proposals(id string) []api.Proposal {
	r.t.Helper()
	listed, err := r.node.Tasks.ProposalsUnder(id)
	r.must(err)
	return listed
}

// records returns a task's audit records, newest first.
func (r *rig) records(id string) (records []audit.Record) {
	r.t.Helper()
	r.must(r.node.DB.Flush())
	page, err := r.node.DB.Query(audit.Query{Task: id})
	r.must(err)
	return page.Records
}

func (r *rig) decide(p api.Proposal, verdict api.Verdict) error {
	_, err := r.node.Proposals.Decide(p.Decide(verdict, ""), owner.Name)
	return err
}

func (r *rig) cancel(id string) {
	r.t.Helper()
	_, err := r.node.Queue.Cancel(owner, id)
	r.must(err)
}

func (r *rig) rewind(id, checkpoint string) api.Restored {
	r.t.Helper()
	restored, err := r.node.Queue.Rewind(owner, id, api.Restore{Checkpoint: checkpoint}, nil)
	r.must(err)
	return restored
}

func (r *rig) fork(id, checkpoint string) api.Restored {
	r.t.Helper()
	restored, err := r.node.Queue.Fork(owner, id, api.Restore{Checkpoint: checkpoint})
	r.must(err)
	return restored
}

// exec returns what a script prints in a running task.
func (r *rig) exec(id, script string) (output string) {
	r.t.Helper()
	request, noInput := api.Exec{Args: []string{"/bin/sh", "-c", script}}, func(func(api.Input) bool) {}
	r.must(r.node.Visits.Exec(r.t.Context(), owner.Name, id, request, noInput, func(event api.Event) error {
		output += string(event.Data)
		return nil
	}))
	return output
}

func (r *rig) checkpoint(id, name string) {
	r.t.Helper()
	r.must(r.node.Visits.Checkpoint(r.t.Context(), owner.Name, id, name))
}

func (r *rig) tether(id string) {
	r.t.Helper()
	r.must(r.node.Visits.Tether(owner.Name, id))
}

func (r *rig) close(id string) (api.Task, error) { return r.node.Queue.Close(owner, id) }
