package node

import (
	"errors"
	"slices"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/energy"
	"github.com/hutch/hutch/agent/internal/events"
	"github.com/hutch/hutch/agent/internal/gate"
	"github.com/hutch/hutch/agent/internal/health"
	"github.com/hutch/hutch/agent/internal/inference"
	"github.com/hutch/hutch/agent/internal/journal"
	"github.com/hutch/hutch/agent/internal/nodeevents"
	"github.com/hutch/hutch/agent/internal/notice"
	"github.com/hutch/hutch/agent/internal/queue"
	"github.com/hutch/hutch/agent/internal/quota"
	"github.com/hutch/hutch/agent/internal/retention"
	"github.com/hutch/hutch/agent/internal/runner"
	"github.com/hutch/hutch/agent/internal/schedule"
	"github.com/hutch/hutch/agent/internal/secret"
	"github.com/hutch/hutch/agent/internal/self"
	"github.com/hutch/hutch/agent/internal/source"
	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/agent/internal/spending"
	"github.com/hutch/hutch/agent/internal/state"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/agent/internal/visit"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/image"
)

// Parts are handed to those who serve the node: the API, the console and the bridge. Each part guards its own state.
type Parts struct {
	Home      home.Dir
	Config    *config.File
	Driver    vm.Driver
	DB        *audit.DB
	Proposals *approval.Store
	Secrets   *secret.Store
	Images    *image.Store
	Models    *inference.Models
	Tasks     *taskstore.Store
	Events    *events.Feed
	Queue     *queue.Queue
	Schedules *schedule.Scheduler
	Visits    *visit.Visitor
	Energy    *energy.Governor
	Budget    *quota.Budget
	Pruner    *retention.Pruner
	Health    *health.Monitor
	Journal   *journal.Journal

	gate   *gate.Gate
	runner *runner.Runner
	states *state.Store
}

// connect makes each part from those before it.
func connect(setup Setup, db *audit.DB, proposals *approval.Store, secrets *secret.Store, images *image.Store) Parts {
	dir, cfg := setup.Home, setup.Config
	disk := &space.Disk{Dir: string(dir), Limit: func() int64 { return int64(cfg.OrDefault().Limits.Space) }}
	p := Parts{Home: dir, Config: cfg, Driver: setup.Driver, DB: db, Proposals: proposals, Secrets: secrets, Images: images}
	p.Journal = journal.New(dir.Path(journal.Folder))
	p.Models = &inference.Models{Config: cfg, DB: db}
	p.gate = &gate.Gate{Config: cfg.Current, DB: db, Proposals: proposals, Secrets: secrets, Spending: &spending.Ledger{DB: db, Clock: proposals}}
	p.states = &state.Store{DB: db, Dir: state.Dir(dir.Path("states"))}
	p.Tasks = &taskstore.Store{Home: dir, Config: cfg, DB: db, Proposals: proposals}
	p.Events = &events.Feed{Tasks: p.Tasks, Proposals: proposals}
	p.Energy = &energy.Governor{Home: dir, Config: cfg, DB: db, Tasks: p.Tasks, Subscribe: p.gate.Subscribe, WorkerPIDs: p.Models.PIDs}
	p.Pruner = &retention.Pruner{
		Home: dir, Config: cfg, DB: db, Tasks: p.Tasks, Proposals: proposals, States: p.states, Disk: disk, Driver: setup.Driver, Hub: setup.Hub,
	}
	p.Budget = &quota.Budget{Config: cfg, DB: db, Tasks: p.Tasks, Proposals: proposals, Disk: disk, Pruner: p.Pruner}
	sources := &source.Watcher{Config: cfg, Dial: p.gate.DialBroker}
	p.runner = &runner.Runner{
		Home: dir, Config: cfg, Driver: setup.Driver, Images: p.Images, Gate: p.gate, Tasks: p.Tasks, States: p.states,
		Budget: p.Budget, Pruner: p.Pruner, Energy: p.Energy, Models: p.Models, Sources: sources,
	}
	p.Queue = &queue.Queue{
		Config: cfg, Tasks: p.Tasks, Proposals: proposals, Secrets: secrets, Budget: p.Budget, Energy: p.Energy, Models: p.Models, Runner: p.runner,
	}
	p.Schedules = &schedule.Scheduler{Home: dir, Config: cfg, DB: db, Tasks: p.Tasks, Queue: p.Queue, Budget: p.Budget, Pruner: p.Pruner, Sources: sources}
	p.Visits = &visit.Visitor{
		Config: cfg, DB: db, Tasks: p.Tasks, Secrets: secrets, Images: p.Images, Budget: p.Budget, Events: p.Events, Queue: p.Queue, Runner: p.runner,
	}
	p.Health = &health.Monitor{
		Home: dir, Config: cfg, Driver: setup.Driver, DB: db, Proposals: proposals, Secrets: secrets, Images: p.Images, Models: p.Models,
		Tasks: p.Tasks, Schedules: p.Schedules, Energy: p.Energy, Budget: p.Budget, Runner: p.runner, Notices: &notice.Board{DB: db, Hub: setup.Hub},
	}
	p.setHooks()
	return p
}

// setHooks has every call that an earlier part makes on a later one.
func (p Parts) setHooks() {
	p.Models.Speed = p.Energy.WorkerSpeed
	p.gate.LookupTask, p.gate.Parts, p.gate.CountTokens = p.Queue.Proposer, p.Tasks.Parts, p.Tasks.CountTokens
	p.Proposals.Standing.Users = func(by approval.Approver) bool {
		cfg, _ := p.Config.Current() // while it is broken, only the owner has any role
		return slices.Contains(cfg.Roles(by.UID, by.Name), "approve")
	}
	// A task's end, its new /state, its schedule's counts, its event and the withdrawal of its connections are one commit.
	p.Tasks.OnEnd = func(tx *audit.Tx, r *taskstore.Record) error {
		return errors.Join(p.states.Carry(tx, r.LeftState, r.State == api.Succeeded), p.Schedules.CountEnd(tx, r),
			p.Proposals.WithdrawConnections(tx, r.ID),
			nodeevents.Queue{Config: p.Config, DB: p.DB}.TaskEnded(tx.Tx, p.Tasks, r))
	}
	p.Tasks.AfterEnd = p.Queue.AfterEnd
	p.Pruner.ScheduledStates, p.Pruner.DropStandby = p.Schedules.States, p.runner.DropStandby
	p.runner.Self = (&self.Service{
		Config: p.Config, DB: p.DB, Tasks: p.Tasks, Proposals: p.Proposals, Secrets: p.Secrets, Events: p.Events, Queue: p.Queue, Runner: p.runner,
	}).For
	p.Queue.Sequence = p.Schedules.Sequence
}
