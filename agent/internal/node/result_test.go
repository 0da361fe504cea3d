package node_test

import (
	"testing"

	"github.com/hutch/hutch/internal/api"
)

func (r *rig) result(id string) string {
	r.t.Helper()
	shown := r.node.Tasks.WithResult(r.task(id))
	return string(shown.Result) + shown.ResultError
}

func TestAResultOutlastsARestartAndStaysOutOfRecords(t *testing.T) {
	r := newRig(t, "")
	id := r.submit("", `echo {"n": 12345678901234567890123} > /out/result.json; exit 3`)
	r.wantEnd(id, api.Failed, 3, "")
	r.stop()
	r.start()
	equal(t, "the result", r.result(id), `{"n":12345678901234567890123}`)
	equal(t, "the result in its record", len(r.task(id).Result), 0)

	reported, err := r.node.Tasks.Report(id)
	r.must(err)
	equal(t, "what a hub gets of a local task", string(reported.Result)+reported.ResultError, "the result stays on the node, since the task was started there")
}

func TestABadResultLosesNothingElse(t *testing.T) {
	r := newRig(t, "")
	id := r.submit("", "echo {oops > /out/result.json; echo kept > /out/other")
	r.wantEnd(id, api.Succeeded, 0, "")
	contains(t, "the cause", r.result(id), "/out/result.json is not taken: it is not one JSON value")
	contains(t, "the log", r.log(id, api.Note), r.result(id))
	equal(t, "the outputs", r.outputs(id), "other: kept\nresult.json: {oops\n")
}

func TestARewindDropsAStaleResult(t *testing.T) {
	for name, content := range map[string]string{"good": "7", "bad": "{"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "")
			id := r.submit("", "echo waits; "+block+"; echo "+content+" > /out/result.json")
			r.awaitOutput(id, "waits")
			r.shop.released <- struct{}{} // only for the first attempt
			r.awaitState(id, api.Succeeded, "")
			if r.result(id) == "" {
				t.Fatal("it has no result to lose")
			}
			r.rewind(id, "0")
			equal(t, "the result after a rewind", r.result(id), "")
			r.cancel(id)
			r.awaitState(id, api.Cancelled, "")
			equal(t, "the result at the second end", r.result(id), "")
			h, err := r.node.Tasks.Get(id)
			r.must(err)
			equal(t, "where its record says that the result is", h.Snapshot().ResultAt, nil)
		})
	}
}
