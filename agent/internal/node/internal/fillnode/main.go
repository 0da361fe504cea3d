// Command fillnode gives a node a past, for make bench. The node's own code stores each task, but no VM runs it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/bridge"
	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/task"
)

const (
	readsPerTask = 20
	leftOpen     = 20 // proposals, however many tasks there are
)

func main() {
	dir, images := flag.String("home", "", "the node's folder"), flag.String("images", "", "the folder of the built-in images")
	tasks := flag.Int("tasks", 1, "how many ended tasks, each with one proposal; they are named past-0 and up")
	flag.Parse()
	folder := home.Dir(*dir)
	n, err := node.Open(node.Setup{Home: folder, Config: config.NewFile(folder.Config()), Hub: bridge.Hub(folder), BuiltInImages: *images})
	if err != nil {
		log.Fatal(err)
	}
	err = n.DB.View(func(tx *bolt.Tx) error {
		tx.DB().NoSync = true
		return nil
	})
	for number := 0; number < *tasks && err == nil; number++ {
		err = addTask(n, number)
	}
	if err := errors.Join(err, n.Close()); err != nil {
		log.Fatal(err)
	}
}

func addTask(n *node.Node, number int) error {
	owner := taskstore.Principal{Name: "bench", Admin: true}
	spec := task.Spec{Name: fmt.Sprint("past-", number), Steps: []task.Step{{Run: task.Command{Script: "true"}}}}
	added, err := n.Queue.Submit(context.Background(), owner, api.Submission{Spec: spec}, strings.NewReader(""))
	if err != nil {
		return err
	}
	reads := make([]audit.Record, readsPerTask)
	for i := range reads {
		reads[i] = audit.Record{Kind: audit.Request, Task: added.ID, Method: "GET", URL: fmt.Sprint("https://a.test/items/", i), Verdict: "read", Status: 200}
	}
	write := &approval.Entry{Proposal: api.Proposal{Task: added.ID, TaskName: spec.Name, Method: "POST", URL: "https://a.test/items", Approvers: 1}}
	write.SetPreview(strings.Repeat("a line of the preview\n", 10), "")
	_, err = n.Proposals.Add(write, nil, 24*time.Hour, approval.Limits{Task: 1, Node: 1000})
	end := n.Queue.Cancel
	if number < leftOpen {
		end = n.Queue.Dismiss
	}
	_, endErr := end(owner, added.ID)
	return errors.Join(err, endErr, n.DB.Append(reads...))
}
