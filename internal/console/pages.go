package console

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/httpapi"
)

// changes answers once something has changed since a version. Unlike a stream, that passes every proxy.
func (c *call) changes() (any, error) {
	const longestPoll = 25 * time.Second
	changed := c.versionChanged.Next()
	if c.param("after") == fmt.Sprint(c.version.Load()) {
		select {
		case <-changed:
		case <-time.After(longestPoll):
		case <-c.Context().Done():
		}
	}
	if err := c.identify(roleApprove); err != nil {
		return nil, err
	}
	version := fmt.Sprint(c.version.Load())
	open, err := c.Backend.Proposals(Filter{})
	waiting := slices.DeleteFunc(open.Items, func(p api.Proposal) bool { return !NeedsPerson(p) })
	return map[string]any{"version": version, "waiting": len(waiting), "more": open.Next != "", "now": time.Now()}, err
}

func (c *call) act() (any, error) {
	const maxReason = 2048
	var action Action
	if err := c.decode(&action); err != nil {
		return nil, err
	}
	if len(action.Decision.Reason) > maxReason {
		return nil, httpapi.Errorf(http.StatusBadRequest, "the reason is longer than %d bytes", maxReason)
	}
	return c.Backend.Act(c.Context(), c.person, action)
}

// Evidence is all that a person needs to decide.
type Evidence struct {
	SignedProposal
	Owner    string `json:"owner"`
	Verbatim bool   `json:"verbatim"` // the preview is the body, byte for byte
	// Reads and Sent are newest first. With a Next there are more.
	Reads Page[Record]           `json:"reads"`
	Sent  Page[api.EarlierWrite] `json:"sent"`
}

func (c *call) proposal() (any, error) {
	signed, err := c.Backend.Proposal(c.ref())
	if err != nil {
		return nil, err
	}
	p, shown := signed.Proposal, Evidence{SignedProposal: signed}
	sum := sha256.Sum256([]byte(p.Preview))
	shown.Verbatim = api.WriteDigest(p.Method, p.URL, p.Header, p.Secret, sum[:]) == p.Digest
	if c.param("bare") != "" { // the page of a group shows many, each without what led to it
		return shown, nil
	}
	if task, err := c.Backend.Task(Ref{p.Node, p.Task}); err == nil {
		shown.Owner = task.Task.Owner
	}
	if shown.Reads, err = c.readsBefore(p); err != nil {
		return nil, err
	}
	shown.Sent, err = c.sentBesides(p)
	return shown, err
}

// readsBefore has the refused requests too, which may say more than those that passed.
func (c *call) readsBefore(p api.Proposal) (Page[Record], error) {
	made, err := c.Backend.Audit(p.Node, audit.Query{Task: p.Task, Kind: string(audit.Request), Text: `"proposal":"` + p.ID + `"`, Limit: 1})
	if err != nil || len(made.Items) == 0 {
		return Page[Record]{Items: []Record{}, Next: "unknown"}, err
	}
	page, err := c.Backend.Audit(p.Node, audit.Query{Task: p.Task, Before: made.Items[0].Seq, Limit: PageSize})
	page.Items = slices.DeleteFunc(page.Items, func(r Record) bool {
		rehearsed := p.Plan != nil && r.Verdict == "write" // the plan lists those itself
		return r.Kind != audit.Request || r.Proposal != "" || rehearsed
	})
	return page, err
}

// sentBesides has the task's other writes that were approved, each as it stands now, and then those that it has inherited.
func (c *call) sentBesides(p api.Proposal) (Page[api.EarlierWrite], error) {
	others, err := c.Backend.Proposals(Filter{Node: p.Node, Task: p.Task, All: true})
	sent := Page[api.EarlierWrite]{Items: []api.EarlierWrite{}, Next: others.Next}
	for _, other := range others.Items {
		approved := other.State == api.Approved || other.State == api.Sent || other.State == api.Unknown
		hadApproval := other.State.Abandoned() && (other.ApprovedBy != nil || len(other.Votes) >= other.Approvers)
		if (approved || hadApproval) && other.ID != p.ID {
			sent.Items = append(sent.Items, other.EarlierWrite())
		}
	}
	p.AlreadySent = slices.DeleteFunc(slices.Clone(p.AlreadySent), func(w api.EarlierWrite) bool {
		return slices.ContainsFunc(sent.Items, func(listed api.EarlierWrite) bool { return listed.ID == w.ID })
	})
	p.UpdateEarlier(func(id string) (*api.Proposal, error) {
		now, err := c.Backend.Proposal(Ref{p.Node, id})
		return &now.Proposal, err
	})
	sent.Items = append(sent.Items, p.AlreadySent...)
	return sent, err
}

func (c *call) task() (any, error) {
	task, err := c.Backend.Task(c.ref())
	if err != nil {
		return nil, err
	}
	before, err := ParsePosition(c.param("after"))
	if err != nil {
		return nil, err
	}
	records, err := c.Backend.Audit(cmp.Or(task.NodeAddress, task.Task.Node), audit.Query{Task: task.Task.ID, Before: before, Limit: PageSize})
	steerable := task.Enrolment == "" || strings.HasPrefix(task.Task.Owner, "fleet:") // a node keeps its owner's tasks from the fleet
	if task.Task.Dropped {
		task.Withheld = api.DroppedNote
	}
	var result bytes.Buffer
	_ = json.Indent(&result, task.Task.Result, "", "  ") // it fails only if there is none
	return struct {
		Task
		Result  string       `json:"result_text,omitempty"` // as text, since a browser would round its large numbers
		Records Page[Record] `json:"records"`
		MayAct  bool         `json:"may_act"`
	}{task, result.String(), records, steerable && c.person.MaySteer(task.Task)}, err
}
