package bridge

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/hutch/hutch/agent/internal/events"
	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/agent/internal/tasklog"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/sync/converge"
	"github.com/hutch/hutch/sync/link"
	"github.com/hutch/hutch/sync/report"
	"github.com/hutch/hutch/vm/channel"
)

// host implements link.Host.
type host struct {
	node.Parts
	member     *link.Membership
	version    string
	started    time.Time
	upgradeDue chan<- struct{}
	link       *link.Link          // set before it runs
	converger  *converge.Converger // likewise
	// rotated takes the place of the member's way to the broker, once a command has changed that.
	rotated  atomic.Pointer[link.Reach]
	problems problemLog
}

// load counts the live tasks by state, and names those that were dispatched for someone to follow.
func (h *host) load() (counts map[api.State]int, dispatched []string) {
	counts = map[api.State]int{}
	h.Tasks.EachLive(func(r *taskstore.Record) {
		counts[r.State]++
		if r.OwnerUID == taskstore.FleetUID && r.Schedule == "" && r.State != api.Parked {
			dispatched = append(dispatched, r.ID)
		}
	})
	return counts, dispatched
}

func (h *host) Status() report.Status {
	counts, _ := h.load()
	power := h.Energy.Report()
	round := func(watts float64) float64 { return math.Round(watts*10) / 10 }
	status := report.Status{
		Version: h.version, Arch: runtime.GOARCH, Board: power.Board, Labels: h.Config.OrDefault().Labels,
		Models: h.Models.Names(), ModelMemory: h.Models.MaxSize(), ConfigVersion: h.configVersion(),
		Load: report.Load{Running: counts[api.Running], Queued: counts[api.Queued], Parked: counts[api.Parked]},
		Draw: report.Draw{Watts: round(power.Watts), Estimated: power.Estimated, Budget: power.Budget},
	}
	status.Readings = report.Readings{
		Celsius: whole(power.Temperature), Battery: whole(power.Battery), FreeMiB: new(float64(h.Budget.Status().Free / int64(units.MiB))),
	}
	if power.Headroom != nil {
		status.Headroom = new(round(*power.Headroom))
	}
	secrets := h.Secrets.List(h.Config.OrDefault())
	for _, s := range secrets[:min(len(secrets), report.MaxSecrets)] {
		status.Secrets = append(status.Secrets, s.Name)
	}
	for _, problem := range h.Health.ProblemsToSend() {
		status.Problems = append(status.Problems, text.Clip(problem, 300))
	}
	h.problems.note(status.Problems)
	progress := h.converger.Progress()
	status.Desired, status.Problems = &report.Desired{Deployments: progress}, append(status.Problems, converge.Problems(progress)...)
	return status
}

func whole(reading *float64) *float64 {
	if reading == nil {
		return nil
	}
	return new(math.Round(*reading))
}

func (h *host) Settings() link.Settings {
	fleet := h.Config.OrDefault().Fleet
	settings := link.Settings{Broker: h.reach().Options(fleet.Brokers), PushDaily: int64(fleet.PushDaily), KeepRecords: int64(fleet.KeepRecords)}
	if _, err := h.Config.Current(); err != nil {
		settings.KeepRecords = math.MaxInt64 // the default may be less than the owner wants
	} else if h.Budget.LogIsLarge() {
		settings.KeepRecords = 0 // the hub's copy has to do
	}
	return settings
}

func (h *host) Activity() link.Activity {
	changed := h.Tasks.Changed()
	counts, dispatched := h.load()
	return link.Activity{Watched: dispatched, Busy: counts[api.Running] > 0, Changed: changed}
}

func (h *host) Source(kind report.Kind, id string) (source *link.Source, err error) {
	switch kind {
	case report.KindProposal, report.KindBody:
		source, err = h.proposalSource(kind, id)
	case report.KindSchedules:
		var schedules []api.Schedule
		if schedules, err = h.Schedules.List(taskstore.Everyone); err == nil {
			source, err = document(schedules)
		}
	default:
		source, err = h.taskSource(kind, id)
	}
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil // it has been pruned, and the audit log tells of it
	}
	return source, err
}

func document(value any) (*link.Source, error) {
	encoded, err := json.Marshal(value)
	return link.Document(encoded), err
}

func (h *host) taskSource(kind report.Kind, id string) (source *link.Source, err error) {
	t, err := h.Tasks.Report(id)
	if err != nil {
		return nil, err
	}
	task := report.Task{Task: t.Task, Version: fmt.Sprint(t.Attempt), OutputsSize: t.OutputsSize}
	task.Node = h.member.Name
	if t.Log != nil && t.State.Ended() {
		task.LogEnd = t.Log.End()
	}
	switch {
	case kind == report.KindTask:
		const mostCheckpoints = 100
		checkpoints, _ := h.Tasks.Checkpoints(id) // the task is worth reporting without them
		task.Checkpoints = checkpoints[max(0, len(checkpoints)-mostCheckpoints):]
		if schedule, err := h.Schedules.Get(t.Schedule); err == nil && schedule.LastRun == id {
			task.Repeats = &schedule // it deflates well beside its run, and spares the whole list
		}
		source, err = document(task)
	case t.Log == nil:
		return nil, nil
	case kind == report.KindLog && t.State == api.Queued && t.Attempt > 0:
		// The log may not be cut yet, and the hub would keep the discarded lines as this attempt's.
		source = &link.Source{Version: task.Version}
	case kind == report.KindLog:
		source = &link.Source{Version: task.Version, Size: t.Log.End(), Read: func(offset int64, room int) ([]byte, int64, error) {
			return readLog(t.Log, offset, room)
		}}
	default:
		return &link.Source{Version: task.Version, Size: t.OutputsSize, Read: func(offset int64, room int) ([]byte, int64, error) {
			open := func() (*os.File, error) { return os.Open(t.OutputsPath) }
			if offset == 0 { // the check reads all of it, so it is made once
				open = func() (*os.File, error) { return h.Tasks.OpenOutputs(id) }
			}
			return readFile(open, t.OutputsSize, offset, room)
		}}, nil
	}
	source.Live = !t.State.Ended()
	return source, err
}

func readLog(log *tasklog.Log, offset int64, room int) ([]byte, int64, error) {
	var lines bytes.Buffer
	var err error
	next := log.ReadPart(offset, func(record channel.Record) bool {
		err = json.NewEncoder(&lines).Encode(events.Of(record))
		return err == nil && lines.Len() < room
	})
	if next <= offset {
		err = cmp.Or(err, io.ErrUnexpectedEOF)
	}
	return lines.Bytes(), next, err
}

func readFile(open func() (*os.File, error), size, offset int64, room int) ([]byte, int64, error) {
	file, err := open()
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	return link.ReadPart(file, size, offset, room)
}

func (h *host) proposalSource(kind report.Kind, id string) (*link.Source, error) {
	e, err := h.Proposals.Get(id)
	if err != nil {
		return nil, err
	}
	if kind == report.KindProposal {
		p := e.Proposal
		p.Node = h.member.Name
		return document(p)
	}
	if !e.State.Asks() && e.State != api.Unknown {
		return nil, nil // nobody has to read it any more
	}
	type section struct {
		size int64
		open func() (*os.File, error)
	}
	var sections []section
	if e.BodySize <= report.MaxBody {
		sections = append(sections, section{e.BodySize, func() (*os.File, error) { return h.Proposals.Body(e) }})
	}
	for _, a := range e.Attachments {
		sections = append(sections, section{a.Size, func() (*os.File, error) { return h.Proposals.Attachment(e, a.Name) }})
	}
	source := &link.Source{Version: report.BodyVersion}
	for _, s := range sections {
		source.Size += s.size
	}
	source.Read = func(offset int64, room int) ([]byte, int64, error) {
		start, at := int64(0), 0
		for ; offset >= start+sections[at].size; at++ {
			start += sections[at].size
		}
		data, next, err := readFile(sections[at].open, sections[at].size, offset-start, room)
		return data, start + next, err
	}
	return source, nil
}
