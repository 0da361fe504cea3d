package hub

import (
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/cron"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/sync/report"
	"github.com/hutch/hutch/sync/view"
)

func takeSchedules(tx *bolt.Tx, m *member, part report.Part, content []byte) error {
	var stored row[[]api.Schedule]
	_ = schedules.Get(tx, m.Address(), &stored)
	next := row[[]api.Schedule]{Seq: part.Seq, Updated: time.Now().UTC()}
	if part.Seq < stored.Seq || !decodes(content, &next.Value) {
		return nil
	}
	return putCharged(tx, schedules, m.Address(), next)
}

// takeRun brings a schedule up to date from the report of its latest run.
func takeRun(tx *bolt.Tx, address string, seq int64, run report.Task) error {
	var stored row[[]api.Schedule]
	if run.Schedule == "" {
		return nil
	}
	if err := schedules.GetIfPresent(tx, address, &stored); err != nil || seq < stored.Seq {
		return err
	}
	at := slices.IndexFunc(stored.Value, func(s api.Schedule) bool { return s.Name == run.Schedule })
	if at < 0 {
		return nil
	}
	now := time.Now().UTC()
	countDown(stored, now)
	if run.Repeats != nil {
		stored.Value[at] = *run.Repeats
	} else {
		inferFromRun(&stored.Value[at], run.Task)
	}
	stored.Seq, stored.Updated = seq, now
	return putCharged(tx, schedules, address, stored)
}

// inferFromRun is for a node of the first release, which sends its list only when a run fails or is skipped.
func inferFromRun(s *api.Schedule, run api.Task) {
	if run.ID != s.LastRun && run.Created.After(s.LastStart) {
		s.LastRun, s.LastStart, s.Runs = run.ID, run.Created, s.Runs+1
	}
	if run.ID != s.LastRun {
		return
	}
	s.LastState = run.State
	if run.State == api.Succeeded {
		s.LastError = ""
	}
}

// countDown moves each schedule's next turn on by the time since the list was stored.
func countDown(list row[[]api.Schedule], now time.Time) {
	if list.Updated.IsZero() {
		return
	}
	for i, s := range list.Value {
		left, every := time.Duration(s.NextIn)-now.Sub(list.Updated), time.Duration(s.Every)
		if left < 0 && every > 0 {
			left = left%every + every
		} else if left < 0 && s.At != "" && s.NextIn > 0 {
			left = untilCronTime(s, now)
		}
		list.Value[i].NextIn = units.Duration(max(left, 0))
	}
}

// untilCronTime goes by the hub's clock. It is 0 if the hub does not know the node's time zone.
func untilCronTime(s api.Schedule, now time.Time) time.Duration {
	zone, err := cron.Zone(s.Timezone)
	if err != nil {
		return 0
	}
	times, err := cron.Parse(s.At, zone)
	if err != nil {
		return 0
	}
	return times.Next(now).Sub(now)
}

// Schedules lists those of the nodes that match.
func (ns *Nodes) Schedules(which Selector) []view.Schedule {
	all := []view.Schedule{}
	for _, n := range ns.List(which) {
		list := get[row[[]api.Schedule]](ns.db, schedules, n.Address)
		countDown(list, time.Now())
		for _, s := range list.Value {
			s.NextIn = units.Duration(time.Duration(s.NextIn).Round(time.Second))
			s.LastResult = get[row[report.Task]](ns.db, taskTable.rows(), keyOf(s.LastRun, n.Address)).Value.Result
			all = append(all, view.Schedule{Schedule: s, Node: n.Name, Online: n.Online, Reported: list.Updated})
		}
	}
	return all
}
