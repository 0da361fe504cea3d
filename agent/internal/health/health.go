// Package health says how the node is doing, and looks for damage before a task meets it.
package health

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/energy"
	"github.com/hutch/hutch/agent/internal/inference"
	"github.com/hutch/hutch/agent/internal/notice"
	"github.com/hutch/hutch/agent/internal/quota"
	"github.com/hutch/hutch/agent/internal/runner"
	"github.com/hutch/hutch/agent/internal/schedule"
	"github.com/hutch/hutch/agent/internal/secret"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/image"
)

// Monitor asks the node's other parts. It has no state of its own.
type Monitor struct {
	Home      home.Dir
	Config    *config.File
	Driver    vm.Driver
	DB        *audit.DB
	Proposals *approval.Store
	Secrets   *secret.Store
	Images    *image.Store
	Models    *inference.Models
	Tasks     *taskstore.Store
	Schedules *schedule.Scheduler
	Energy    *energy.Governor
	Budget    *quota.Budget
	Runner    *runner.Runner
	Notices   *notice.Board
}

// Status describes the node. The first call after a reboot has to try KVM.
func (m *Monitor) Status(ctx context.Context) (api.Status, error) {
	cfg := m.Config.OrDefault()
	status := api.Status{
		Node: cfg.Name, PID: os.Getpid(), Home: string(m.Home), Arch: runtime.GOARCH, Policy: cfg.Ceiling() != nil,
		Memory: cfg.MemoryBudget(), Tasks: map[api.State]int{api.Queued: 0, api.Running: 0, api.Parked: 0}, Problems: m.Problems(),
	}
	accel, why, probeErr := m.Driver.Probe(ctx, vm.Accel(cfg.VM.Accel))
	if probeErr != nil {
		status.Problems = append(status.Problems, probeErr.Error())
	}
	status.Accel, status.AccelWhy, status.Standby, status.Disk = string(accel), why, m.Runner.HasStandby(), m.Budget.Status()
	open, err := m.Proposals.ListOpen()
	status.Proposals = len(open) - count(open, api.Approved)
	m.Tasks.EachLive(func(r *taskstore.Record) {
		status.Tasks[r.State]++
		if r.HasVM {
			status.MemoryUsed += r.Memory
		}
	})
	return status, err
}

// Problems is what is wrong with the node, as far as that shows without starting a VM.
func (m *Monitor) Problems() []string {
	problems := []string{}
	_, configErr := m.Config.Current()
	for _, problem := range []error{
		configErr, m.DB.Err(), m.Budget.Problem(), m.Tasks.UnsavedProblem(), m.unknownWrites(), m.Energy.Problem(), m.Schedules.Problem(),
		m.Schedules.SourceProblem(), m.Schedules.ClockProblem(),
	} {
		if problem != nil {
			problems = append(problems, problem.Error())
		}
	}
	return slices.Concat(problems, m.Damaged(), m.Notices.Current())
}

// ProblemsToSend is Problems without credentials, for a hub or a webhook. A problem may quote what a meter's command has printed.
func (m *Monitor) ProblemsToSend() []string {
	problems := m.Problems()
	if len(problems) > 0 {
		blanker := m.Secrets.Blanker(m.Config.OrDefault())
		for i := range problems {
			problems[i] = blanker.Hide(problems[i])
		}
	}
	return problems
}

func (m *Monitor) unknownWrites() error {
	open, _ := m.Proposals.ListOpen() // the database reports its own failures
	if unknown := count(open, api.Unknown); unknown > 0 {
		return fmt.Errorf("writes that may or may not have been done: %d (find out, and then use hutch settle)", unknown)
	}
	return nil
}

// Idle reports whether nothing would be lost or delayed if the node stopped now.
func (m *Monitor) Idle() bool {
	open, err := m.Proposals.ListOpen()
	if err != nil || m.Secrets.Lending() || m.Schedules.Count() > 0 || count(open, api.Approved) > 0 {
		return false
	}
	return m.Tasks.Count(func(r *taskstore.Record) bool {
		return r.HasVM || r.Unsaved != nil || len(r.WaitingFor) == 0 && !r.State.Ended()
	}) == 0
}

func count(proposals []approval.Summary, state api.ProposalState) (n int) {
	for _, p := range proposals {
		if p.State == state {
			n++
		}
	}
	return n
}
