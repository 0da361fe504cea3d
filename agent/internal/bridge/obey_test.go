package bridge_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hutch/hutch/agent/internal/bridge"
	"github.com/hutch/hutch/agent/internal/node/nodetest"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/sync/link"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
)

const (
	taskID = "0123456789ab"
	policy = "policy: [{read: 'https://a.test/**'}]\n"
)

func command(kind message.Kind, id, body string) link.Command {
	return link.Command{
		Opened:  &message.Opened{Message: message.Message{Kind: kind, ID: id, Body: []byte(body)}, Signer: "ada"},
		Content: strings.NewReader(""),
		Done:    func(*audit.Tx) error { return nil },
	}
}

func dispatchOf(id, url string) link.Command {
	return command(message.KindDispatch, id, fmt.Sprintf(`{"task": {"steps": [{"run": "true"}], "grants": [{"read": %q}]}}`, url))
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want an error with %q", err, part)
	}
}

func TestADispatchBecomesOneUntrustedTask(t *testing.T) {
	n := nodetest.New(t, policy)
	host, dispatch := bridge.NewHost(n.Parts), dispatchOf(taskID, "https://a.test/x")
	_, err := host.Screen(dispatch)
	n.Must(err)
	_, err = host.Obey(t.Context(), dispatch)
	n.Must(err)
	if r := n.Tasks.Live(taskID).Snapshot(); r.Owner != "fleet:ada" || r.OwnerUID != taskstore.FleetUID || r.Trusted {
		t.Errorf("the task is %+v", r)
	}
	if watched := host.Activity().Watched; !slices.Equal(watched, []string{taskID}) || host.Status().Queued != 1 {
		t.Errorf("the hub would follow %q, and hear %+v", watched, host.Status())
	}
	if _, err := host.Screen(dispatch); !errors.Is(err, link.ErrTaskExists) {
		t.Errorf("the same id again: %v", err)
	}
}

func TestACommandIsRefusedBeforeItsDataIsFetched(t *testing.T) {
	large := dispatchOf(taskID, "https://a.test/x")
	large.Data = &message.Blob{Size: 1 << 40}
	for want, c := range map[string]struct {
		settings string
		command  link.Command
	}{
		"has no policy":        {"", dispatchOf(taskID, "https://a.test/x")},
		"b.test":               {policy, dispatchOf(taskID, "https://b.test/x")},
		"12 small hexadecimal": {policy, dispatchOf("../escape", "https://a.test/x")},
		"limits.inputs":        {policy, large},
		"for a newer hutch":    {policy, command(message.KindDispatch, taskID, `{"only_on": "mondays"}`)},
		"--allow apply":        {policy, command(message.KindApply, taskID, `{"version": 1, "config": "name: other"}`)},
	} {
		_, err := bridge.NewHost(nodetest.New(t, c.settings).Parts).Screen(c.command)
		wantError(t, err, want)
	}
}

func TestTheFleetSteersOnlyItsOwnTasks(t *testing.T) {
	n := nodetest.New(t, policy)
	host := bridge.NewHost(n.Parts)
	n.Add("local", 0)
	_, err := host.Obey(t.Context(), dispatchOf(taskID, "https://a.test/x"))
	n.Must(err)
	_, err = host.Obey(t.Context(), command(message.KindCancel, "1", `{"task": "local"}`))
	wantError(t, err, "no task local from the fleet")
	_, err = host.Obey(t.Context(), command(message.KindCancel, "2", `{"task": "`+taskID+`"}`))
	n.Must(err)
	if n.Tasks.Live("local") == nil || n.Tasks.Live(taskID) != nil {
		t.Error("the wrong task has ended")
	}
	for id, shared := range map[string]bool{"local": false, taskID: true} {
		if log, err := host.Source(report.KindLog, id); err != nil || (log != nil) != shared {
			t.Errorf("the log of %s for the hub: %+v, %v", id, log, err)
		}
	}
}

func TestADecisionMustNameThisNode(t *testing.T) {
	n := nodetest.New(t, "")
	n.Add("writer", 0)
	e := n.Propose("writer", "order")
	decideAt := func(node string) error {
		decision := e.Decide(api.Approve, "")
		decision.Node = node
		body, _ := json.Marshal(decision)
		_, err := bridge.NewHost(n.Parts).Obey(t.Context(), command(message.KindDecide, "1", string(body)))
		return err
	}
	wantError(t, decideAt("other"), "must name the node pi")
	n.Must(decideAt("pi"))
	if decided, err := n.Proposals.Get(e.ID); err != nil || decided.State != api.Approved {
		t.Errorf("the proposal is %+v: %v", decided, err)
	}
}
