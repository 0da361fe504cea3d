package bridge

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/agent/internal/nodeevents"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/backup"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/sync/converge"
	"github.com/hutch/hutch/sync/link"
)

// wipe erases the node's secrets, schedules and tasks, and sends nothing that was waiting. It goes on past
// a step that fails, and can be repeated after an error or a crash. No other command may be carried out meanwhile.
//
// What stays: the audit log, with its URLs and the names of secrets; hutch.yaml, and the files outside the node's folder
// that it takes secrets from; images and models; and whatever the disk keeps of deleted files.
func wipe(ctx context.Context, n node.Parts, principal string) error {
	by, reason := taskstore.Principal{UID: taskstore.FleetUID, Name: principal, Admin: true}, "the node was wiped by "+principal
	n.Tasks.EachLive(func(r *taskstore.Record) { r.Cancelling = true }) // from here on, no task's write goes out
	err := errors.Join(
		n.DB.Append(audit.Record{Kind: audit.Fleet, State: "wiping", Principal: principal}),
		n.Proposals.WithdrawAll(reason),
		n.Proposals.Standing.EndAll(reason),
		eraseSecrets(n), // before the tasks, whose guests can be slow to end
		removeSchedules(n, by),
		cancelTasks(n, by),
		n.Proposals.EraseAll(ctx),
		n.Pruner.EraseAll(principal),
		n.Secrets.Erase(), // again, since a task may have had one renewed before it ended
		nodeevents.Queue{Config: n.Config, DB: n.DB}.Erase(),
		eraseLeftovers(n),
		n.DB.Commit(func(tx *audit.Tx) error { return store.ZeroFreePages(tx.Tx) }),
	)
	if err != nil {
		return fmt.Errorf("the wipe is incomplete: %w", err)
	}
	return n.DB.Append(audit.Record{Kind: audit.Fleet, State: "wiped", Principal: principal, Detail: "secrets, schedules, tasks and proposals"})
}

func eraseSecrets(n node.Parts) error {
	err := errors.Join(trialFile(n.Home).Remove(), n.Secrets.Erase()) // in this order, or a rollback could bring some back
	for _, source := range n.Config.OrDefault().Secrets {
		if strings.HasPrefix(source.File, string(n.Home)+"/") {
			if failure := os.Remove(source.File); !errors.Is(failure, fs.ErrNotExist) {
				err = errors.Join(err, failure)
			}
		}
	}
	return err
}

func removeSchedules(n node.Parts, by taskstore.Principal) error {
	all, err := n.Schedules.List(taskstore.Everyone)
	for _, s := range all {
		err = errors.Join(err, n.Schedules.Remove(by, s.Name, nil))
	}
	return err
}

// cancelTasks looks again after each round, since a task may start a child before it is stopped.
func cancelTasks(n node.Parts, by taskstore.Principal) error {
	const mostRounds = 8
	for range mostRounds {
		live := n.Tasks.Handles(taskstore.All)
		if len(live) == 0 {
			return nil
		}
		failures := make([]error, len(live))
		var all sync.WaitGroup
		for i, h := range live {
			all.Go(func() { _, failures[i] = n.Queue.Cancel(by, h.ID) })
		}
		all.Wait()
		if err := errors.Join(failures...); err != nil {
			return err
		}
	}
	return errors.New("new tasks keep arriving")
}

// eraseLeftovers removes commands that were waiting, and the secrets and tasks that restores have set aside.
func eraseLeftovers(n node.Parts) error {
	err := n.DB.Commit(func(tx *audit.Tx) error { return errors.Join(link.EraseWaiting(tx.Tx), converge.Erase(tx.Tx)) })
	for folder, prefix := range map[string]string{n.Home.Path("incoming"): "", n.Home.Path("schedules"): "", string(n.Home): backup.AsidePrefix} {
		entries, readErr := os.ReadDir(folder)
		if errors.Is(readErr, fs.ErrNotExist) {
			continue
		}
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name(), prefix) {
				err = errors.Join(err, os.RemoveAll(filepath.Join(folder, entry.Name())))
			}
		}
		err = errors.Join(err, readErr, durable.Sync(folder))
	}
	return err
}
