package retention

import (
	"encoding/json"
	"errors"
	"os"
	"time"

	"github.com/hutch/hutch/agent/internal/repair"
	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
)

// endedBefore returns, newest first, the tasks of an index that ended at least age ago.
func (p *Pruner) endedBefore(index store.Bucket, age time.Duration) (ended []taskstore.Record, err error) {
	err = p.Tasks.Each(index, func(r *taskstore.Record) bool {
		if r.State.Ended() && (age == 0 || time.Since(r.Ended) >= age) {
			ended = append(ended, taskstore.Record{Task: api.Task{ID: r.ID}, Number: r.Number})
		}
		return true
	})
	return ended, err
}

// Prune frees space. It never touches a live task, an open proposal or the audit log.
func (p *Pruner) Prune(principal string, request api.Prune) (pruned api.Pruned, err error) {
	defer p.Tasks.Exclusive()() // or a rewind could bring back a task that has just been forgotten
	releaseFiles := p.Tasks.ReserveFiles()
	ended, err := p.endedBefore(store.TaskOrder, time.Duration(request.OlderThan))
	inUse := p.Tasks.InUse()
	for _, r := range ended {
		whole, dir := request.Tasks && !inUse[r.ID], string(p.Tasks.Chain(r.ID))
		if whole {
			dir = p.Tasks.Dir(r.ID)
		} else if entries, _ := os.ReadDir(dir); len(entries) == 0 {
			continue
		}
		pruned.Tasks, pruned.Bytes = pruned.Tasks+1, pruned.Bytes+space.Own(dir)
		err = errors.Join(err, p.Tasks.DropCheckpoints(r.ID))
		if whole {
			err = errors.Join(err, p.forget(principal, &r))
		}
	}
	if err == nil {
		p.unlistCheckpoints(ended)
	}
	releaseFiles()
	if request.Tasks {
		freed, stateErr := p.pruneStates(principal)
		setAside, damagedErr := repair.PruneDamaged(p.Home, time.Duration(request.OlderThan))
		pruned.Bytes, err = pruned.Bytes+freed+setAside, errors.Join(err, stateErr, damagedErr)
	}
	life := unusedTemplateLife
	if request.Templates {
		life = 0
		p.DropStandby()
	}
	freed, templateErr := p.pruneTemplates(life)
	pruned.Bytes += freed
	p.Disk.Remeasure()
	return pruned, errors.Join(err, templateErr)
}

func (p *Pruner) forget(principal string, r *taskstore.Record) error {
	erase, err := p.eraser(r)
	if err != nil {
		return err
	}
	inFleet := p.Hub.Joined()
	return p.DB.Commit(func(tx *audit.Tx) error {
		tx.Record(audit.Record{Kind: audit.Config, Task: r.ID, Principal: principal, Detail: "pruned the task"})
		if inFleet && p.Hub.Lacks(tx.Tx, r.ID) { // the hub is told of the gap, or it would wait for ever
			return p.dropFiles(tx, r.ID)
		}
		return erase(tx)
	})
}

// pruneStates removes those of which no task and no schedule is left.
func (p *Pruner) pruneStates(principal string) (freed int64, _ error) {
	wanted, err := p.ScheduledStates()
	if err != nil {
		return 0, err
	}
	err = p.DB.Commit(func(tx *audit.Tx) error {
		err := store.Tasks.In(tx.Tx).ForEach(func(_, encoded []byte) error {
			var r taskstore.Record
			err := json.Unmarshal(encoded, &r)
			wanted[r.Carries] = true
			return err
		})
		if err == nil {
			freed, err = p.States.Prune(tx, principal, wanted)
		}
		return err
	})
	return freed, err
}
