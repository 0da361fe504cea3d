package server

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/node/nodetest"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/httpapi"
	"github.com/hutch/hutch/internal/task"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Only root can be another user, so the kernel's answer is shifted instead. No task is scheduled.
func TestRoles(t *testing.T) {
	const owner, agent, otherAgent, approver, stranger = 0, 70001, 70002, 70003, 70004
	n := nodetest.New(t, "")
	dir := n.Home
	must(t, os.WriteFile(dir.Config(), []byte("users: {70001: [run], 70002: [run], 70003: [approve]}"), 0o600))
	listener, err := dir.Listen()
	must(t, err)
	var pretend atomic.Uint32
	s := &Server{Node: n.Parts, peer: func(r *http.Request) (uint32, error) {
		uid, err := httpapi.PeerUID(r)
		if int(uid) != os.Getuid() {
			t.Errorf("the kernel says uid %d", uid)
		}
		return cmp.Or(pretend.Load(), uid), err
	}}
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- s.Serve(ctx, listener) }()
	defer func() { stop(); must(t, <-served) }()
	call := func(uid uint32, route string, in, out any) error {
		pretend.Store(uid)
		method, path, _ := strings.Cut(route, " ")
		return api.NewClient(dir.Dial).Call(ctx, method, path, in, out)
	}

	submission := api.Submission{Spec: task.Spec{Steps: []task.Step{{Run: task.Command{Script: "true"}}}}}
	var mine api.Task
	must(t, call(agent, "POST /tasks", submission, &mine))
	write := &approval.Entry{Proposal: api.Proposal{Task: mine.ID, Owner: mine.Owner, Method: http.MethodPost, Approvers: 1}}
	p, err := n.Proposals.Add(write, nil, time.Hour, approval.Limits{Task: 1, Node: 1000})
	must(t, err)
	approve, deny := p.Decide(api.Approve, ""), p.Decide(api.Deny, "")
	deny.For = api.MaxStandingTime
	endless := deny
	endless.For++
	denial := "/standing/" + p.Identical().StandingID(api.Deny, httpapi.UserName(uint32(os.Getuid())))

	for _, row := range []struct {
		uid   uint32
		route string
		in    any
		want  string
	}{
		{stranger, "GET /tasks", nil, "lacks the role run"},
		{approver, "POST /tasks", submission, "lacks the role run"},
		{agent, "POST /decisions", approve, "lacks the role approve"},
		{agent, "GET /audit", nil, "lacks the role admin"},
		{agent, "POST /secrets", nil, "lacks the role admin"},
		{agent, "PUT /hosts/a.test", api.Host{}, "lacks the role admin"},
		{agent, "PUT /images/mine", nil, "lacks the role admin"},
		{agent, "POST /tasks/" + mine.ID + "/grants", nil, "lacks the role admin"},
		{agent, "POST /stop", nil, "lacks the role admin"},
		{otherAgent, "GET /tasks/" + mine.ID, nil, "not found"},
		{otherAgent, "POST /tasks/" + mine.ID + "/cancel", nil, "not found"},
		{otherAgent, "GET /proposals/" + p.ID + "/body", nil, "not found"},
		{approver, "POST /tasks/" + mine.ID + "/cancel", nil, "not allowed"},
		{agent, "GET /proposals/" + p.ID, nil, ""},
		{approver, "POST /decisions?wait=0", approve, ""},
		{owner, "POST /decisions", endless, "1s to 7d"},
		{owner, "POST /decisions", deny, ""},
		{agent, "GET /standing", nil, "lacks the role approve"},
		{agent, "DELETE " + denial, nil, "lacks the role approve"},
		{approver, "DELETE " + denial, nil, "another person's denial"},
		{owner, "DELETE " + denial, nil, ""},
		{agent, "POST /tasks/" + mine.ID + "/cancel", nil, ""},
		{owner, "GET /audit", nil, ""},
	} {
		err := call(row.uid, row.route, row.in, nil)
		if (err == nil) != (row.want == "") || err != nil && !strings.Contains(err.Error(), row.want) {
			t.Errorf("%d: %s: got %v, want %q", row.uid, row.route, err, row.want)
		}
	}
	for uid, want := range map[uint32]int{agent: 1, otherAgent: 0, approver: 1, owner: 1} {
		var tasks, proposals []any
		must(t, errors.Join(call(uid, "GET /tasks?last=9", nil, &tasks), call(uid, "GET /proposals?last=9", nil, &proposals)))
		if len(tasks) != want || len(proposals) != want {
			t.Errorf("%d sees %d tasks and %d proposals, want %d", uid, len(tasks), len(proposals), want)
		}
	}
}
