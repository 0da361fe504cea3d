package hub

import (
	"github.com/hutch/hutch/sync/report"
	"github.com/hutch/hutch/sync/view"
)

// Due tells what has yet to arrive of a task that has ended: whether any of its log, and how many bytes of its outputs.
func (ts *Tasks) Due(task view.Task) (log bool, outputs int64) {
	held := func(kind report.Kind) int64 { return ts.db.held(fileName(kind, taskKey(task)), task.Version) }
	return held(report.KindLog) < task.LogEnd, max(task.OutputsSize-held(report.KindOutputs), 0)
}
