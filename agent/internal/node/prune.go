package node

import (
	"errors"
	"os"
	"time"

	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/sync/link"
)

// endedBefore returns, newest first, the tasks of an index that ended at least age ago.
func (n *Node) endedBefore(index store.Bucket, age time.Duration) (ended []record, err error) {
	err = n.each(index, func(r *record) bool {
		if r.State.Ended() && (age == 0 || time.Since(r.Ended) >= age) {
			ended = append(ended, record{Task: api.Task{ID: r.ID}, Number: r.Number})
		}
		return true
	})
	return ended, err
}

// Prune frees space. It never touches a live task, an open proposal or the audit log.
func (n *Node) Prune(by Principal, request api.Prune) (pruned api.Pruned, err error) {
	n.control.Lock() // or a rewind could bring back a task that has just been forgotten
	defer n.control.Unlock()
	n.history.Lock()
	ended, err := n.endedBefore(store.TaskOrder, time.Duration(request.OlderThan))
	inUse := n.inUse()
	for _, r := range ended {
		whole, dir := request.Tasks && !inUse[r.ID], string(n.chain(r.ID))
		if whole {
			dir = n.dir(r.ID)
		} else if entries, _ := os.ReadDir(dir); len(entries) == 0 {
			continue
		}
		pruned.Tasks, pruned.Bytes = pruned.Tasks+1, pruned.Bytes+space.Own(dir)
		err = errors.Join(err, n.chain(r.ID).DropAfter(0))
		if whole {
			err = errors.Join(err, n.forget(by, &r))
		}
	}
	if err == nil {
		n.unlistCheckpoints(ended)
	}
	n.history.Unlock()
	if request.Tasks {
		freed, stateErr := n.pruneStates(by)
		setAside, damagedErr := pruneDamaged(n.home, time.Duration(request.OlderThan))
		pruned.Bytes, err = pruned.Bytes+freed+setAside, errors.Join(err, stateErr, damagedErr)
	}
	life := unusedTemplateLife
	if request.Templates {
		life = 0
		n.standby.follow(nil)
		n.standby.giveUp()
	}
	freed, templateErr := n.pruneTemplates(life)
	pruned.Bytes += freed
	n.disk.Remeasure()
	return pruned, errors.Join(err, templateErr)
}

func (n *Node) forget(by Principal, r *record) error {
	erase, err := n.eraser(r)
	if err != nil {
		return err
	}
	inFleet := link.InFleet(n.home)
	return n.DB.Commit(func(tx *audit.Tx) error {
		tx.Record(audit.Record{Kind: audit.Config, Task: r.ID, Principal: by.Name, Detail: "pruned the task"})
		if inFleet && link.Unreported(tx.Tx, r.ID) { // the hub must not wait for it for ever
			return n.dropFiles(tx, r.ID)
		}
		return erase(tx)
	})
}

// eraser returns the change that removes a task, with its proposals and files. Hold control and history until it is committed.
func (n *Node) eraser(r *record) (func(*audit.Tx) error, error) {
	proposals, err := n.Proposals.OfTask(r.ID)
	return func(tx *audit.Tx) error {
		tx.OnCommit(func() { _ = os.RemoveAll(n.dir(r.ID)) })
		return errors.Join(remove(tx.Tx, r.ID), n.Proposals.Forget(tx, proposals))
	}, err
}
