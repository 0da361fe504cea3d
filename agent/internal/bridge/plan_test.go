package bridge_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/plan"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/operator"
	"github.com/hutch/hutch/sync/report"
	"github.com/hutch/hutch/sync/view"
)

func TestTheLargestPlanIsReadAndApprovedThroughTheHub(t *testing.T) {
	b := boardThatWaters(t)
	e := &approval.Entry{Proposal: api.Proposal{
		Task: store.NewID(), Node: "pi", Method: api.MethodPlan, URL: "plan:upgrade", Digest: "d", Approvers: 1, BodySize: int64(plan.MaxSize),
	}}
	// JSON takes six bytes for each of these characters.
	e.SetPreview(strings.Repeat("<", 64<<10), "")
	for i := range plan.MaxWrites + 1 {
		e.Plan = append(e.Plan, api.PlannedWrite{Method: "PUT", URL: fmt.Sprint("https://shop.test/", i, "?", strings.Repeat("&", 256))})
	}
	body := bytes.Repeat([]byte("request\n"), int(e.BodySize)/8)
	file, err := b.Proposals.Spool()
	b.Must(err)
	_, err = file.Write(body)
	b.Must(err)
	e, err = b.Proposals.Add(e, file, time.Hour, approval.Limits{Task: 1, Node: 1})
	b.Must(err)

	var listed view.Proposal
	var arrived bytes.Buffer
	eventually(t, "the hub has the plan and its body", func() bool {
		listed, err = operator.Get[view.Proposal](t.Context(), b.f.admin, api.Path("/proposals/%s", e.ID))
		return err == nil && b.f.hub.Load().Proposals.Body(listed, &arrived) == nil
	})
	p, err := b.f.admin.Genuine(listed)
	b.Must(err)
	if p.Preview != e.Preview || len(p.Plan) != len(e.Plan) || !bytes.Equal(arrived.Bytes(), body) {
		t.Fatalf("the hub has %d bytes of preview, %d writes and %d bytes of body", len(p.Preview), len(p.Plan), arrived.Len())
	}
	b.await(b.send(message.KindDecide, p.Decide(api.Approve, "")), report.Done, "")
}
