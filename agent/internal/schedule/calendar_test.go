package schedule

import (
	"errors"
	"testing"
	"time"

	"github.com/hutch/hutch/internal/cron"
)

func TestNoClockRepeatsOrPilesUpCronTimes(t *testing.T) {
	const layout, synced, unsynced = "2006-01-02 15:04", true, false
	type reading struct {
		now    string
		synced bool
		want   string // "run" or "missed", and the time
		doubt  error
	}
	for name, c := range map[string]struct {
		line, installed string
		readings        []reading
	}{
		"on time, once": {"0 6 * * *", "2026-06-01 05:00", []reading{
			{"2026-06-01 05:59", synced, "", nil}, {"2026-06-01 06:00", synced, "run 06-01 06:00", nil}, {"2026-06-01 06:00", synced, "", nil},
		}},
		"a time before the installation": {"0 6 * * *", "2026-06-01 06:01", []reading{{"2026-06-01 06:02", synced, "", nil}}},
		"a short outage":                 {"0 6 * * *", "2026-05-20 07:00", []reading{{"2026-06-01 06:59", synced, "run 06-01 06:00", nil}}},
		"a long outage": {"0 6 * * *", "2026-06-01 05:00", []reading{
			{"2026-06-01 07:01", synced, "missed 06-01 06:00", nil}, {"2026-06-01 07:02", synced, "", nil},
		}},
		"a jump of years": {"* * * * *", "2026-06-01 05:00", []reading{
			{"2036-06-01 05:00", synced, "run 06-01 05:00", nil}, {"2036-06-01 05:00", synced, "", nil},
			{"2026-06-01 05:03", synced, "", nil}, {"2026-06-01 05:04", synced, "run 06-01 05:04", nil},
		}},
		"a step back": {"0 6 * * *", "2026-06-01 05:00", []reading{
			{"2026-06-01 06:00", synced, "run 06-01 06:00", nil}, {"2026-06-01 05:30", synced, "", errClockBack}, {"2026-06-01 06:00", synced, "", nil},
		}},
		"a clock that was hours ahead": {"0 6 * * *", "2026-06-01 00:00", []reading{
			{"2026-06-01 06:00", unsynced, "run 06-01 06:00", errUnconfirmed}, {"2026-06-01 01:00", synced, "", nil},
			{"2026-06-01 06:00", synced, "", nil}, {"2026-06-02 06:00", synced, "run 06-02 06:00", nil},
		}},
		"a boot with an old date": {"0 6 * * *", "2026-06-05 05:00", []reading{
			{"2026-06-01 05:59", unsynced, "", errClockBack}, {"2026-06-01 06:00", unsynced, "", errClockBack},
			{"2026-06-05 06:10", synced, "run 06-05 06:00", nil},
		}},
		"a boot in 1970": {"0 6 * * *", "2026-06-01 05:00", []reading{
			{"1970-01-01 06:00", unsynced, "", errNoDate}, {"2026-06-01 06:10", synced, "run 06-01 06:00", nil},
		}},
		"installed in 1970": {"0 6 * * *", "1970-01-01 05:00", []reading{
			{"1970-01-01 06:00", unsynced, "", errNoDate}, {"2026-06-01 09:00", synced, "", nil}, {"2026-06-02 06:00", synced, "run 06-02 06:00", nil},
		}},
	} {
		times, err := cron.Parse(c.line, time.UTC)
		if err != nil {
			t.Fatal(err)
		}
		table := calendar{times: times}
		table.Passed, _ = time.Parse(layout, c.installed)
		for _, r := range c.readings {
			now, _ := time.Parse(layout, r.now)
			got := ""
			if due, missed := table.advance(date{now, r.synced}); !due.IsZero() {
				got = due.Format("run 01-02 15:04")
			} else if !missed.IsZero() {
				got = missed.Format("missed 01-02 15:04")
			}
			if doubt := table.doubt(date{now, r.synced}); got != r.want || !errors.Is(doubt, r.doubt) {
				t.Errorf("%s, at %s: got %q and %v, want %q and %v", name, r.now, got, doubt, r.want, r.doubt)
			}
		}
	}
}

func TestAFlappingSourceCostsFewRecords(t *testing.T) {
	log, start, records := newTroubleLog(false), time.Now(), 0
	for second := range 24 * 60 * 60 {
		if record, _ := log.due(second%2 == 0, start.Add(time.Duration(second)*time.Second)); record {
			records++
		}
	}
	if records < 24 || records > 36 {
		t.Errorf("a day has %d records", records)
	}
}
