package link

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/hutch/hutch/sync/report"
)

// statusesOfADay returns when a node that draws watts sends a status.
func statusesOfADay(watts func(time.Duration) float64) (sent []time.Duration) {
	var p pace
	start := time.Now()
	status := func(at time.Duration) report.Status { return report.Status{Draw: report.Draw{Watts: watts(at)}} }
	p.noteStatus(status(0), start)
	for at := statusCheckEvery; at <= 24*time.Hour; {
		now := status(at)
		send, next := p.check(now, start.Add(at))
		if send {
			p.noteStatus(now, start.Add(at))
			sent = append(sent, at)
		}
		at += next
	}
	return sent
}

func TestALargeChangeOfTheDrawIsReported(t *testing.T) {
	const fall = 61 * time.Second
	sent := statusesOfADay(func(at time.Duration) float64 {
		if at < fall {
			return 9
		}
		return 5
	})
	if sent[0] < fall || sent[0] > fall+70*time.Second || sent[1] != sent[0]+statusResendEvery {
		t.Errorf("statuses went at %v", sent[:2])
	}
}

func TestNoisyWattsCauseFewStatuses(t *testing.T) {
	const idle = int(24 * time.Hour / statusResendEvery)
	random := rand.New(rand.NewPCG(1, 2))
	for name, c := range map[string]struct {
		watts func(time.Duration) float64
		most  int
	}{
		"a ripple":      {func(time.Duration) float64 { return 5 + random.Float64() }, idle},
		"wild readings": {func(time.Duration) float64 { return 20 * random.Float64() }, idle + 18},
		"a heater":      {func(at time.Duration) float64 { return float64(5 + 10*(at/(2*time.Minute)%2)) }, idle + 18},
	} {
		if sent := len(statusesOfADay(c.watts)); sent > c.most || sent < idle-1 {
			t.Errorf("%s: %d statuses in a day, want at most %d", name, sent, c.most)
		}
	}
}

func TestProblemsThatRodeOnAReportCauseNoStatus(t *testing.T) {
	var p pace
	now, troubled := time.Now(), report.Status{Problems: []string{"runs fail"}}
	p.noteStatus(report.Status{}, now)
	if send, _ := p.check(troubled, now); !send {
		t.Error("a new problem causes no status")
	}
	p.noteProblems(troubled.Problems)
	if send, _ := p.check(troubled, now); send {
		t.Error("a problem that the hub has causes a status")
	}
}

func TestReadingsCauseNoStatus(t *testing.T) {
	var p pace
	now := time.Now()
	p.noteStatus(report.Status{Readings: report.Readings{Celsius: new(40.0), FreeMiB: new(900.0)}}, now)
	if send, _ := p.check(report.Status{Readings: report.Readings{Celsius: new(70.0), Battery: new(5.0), FreeMiB: new(1.0)}}, now); send {
		t.Error("a reading causes a status")
	}
}
