package console

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/text"
)

// changes answers once something has changed since a version. Unlike a stream, that passes every proxy.
func (c *call) changes() (any, error) {
	const patience = 25 * time.Second
	if advanced := c.advanced.Next(); c.param("after") == fmt.Sprint(c.version.Load()) {
		select {
		case <-advanced:
		case <-time.After(patience):
		case <-c.ctx().Done():
		}
	}
	if err := c.identify(roleApprove); err != nil {
		return nil, err
	}
	version := fmt.Sprint(c.version.Load())
	open, err := c.Backend.Proposals(Filter{})
	waiting := slices.DeleteFunc(open.Items, func(p api.Proposal) bool { return !needsPerson(p) })
	return map[string]any{"version": version, "waiting": len(waiting), "more": open.Next != "", "now": time.Now()}, err
}

func (c *call) act() (any, error) {
	const maxReason = 2048
	var action Action
	if err := c.decode(&action); err != nil {
		return nil, err
	}
	if len(action.Decision.Reason) > maxReason {
		return nil, refusal(node.ErrInvalid, "the reason is longer than %d bytes", maxReason)
	}
	return c.Backend.Act(c.ctx(), c.person, action)
}

func (c *call) proposals() (any, error) {
	page, err := c.Backend.Proposals(c.filter())
	for i := range page.Items {
		p := &page.Items[i]
		p.URL, p.Preview, p.Header, p.AlreadySent = text.Clip(p.URL, 300), "", nil, nil
	}
	return page, err
}

// evidence is all that a person needs to decide.
type evidence struct {
	Vouched
	Owner    string `json:"owner"`
	Verbatim bool   `json:"verbatim"` // the preview is the body, byte for byte
	// Reads and Sent are newest first. With a Next there are more.
	Reads Page[Record]           `json:"reads"`
	Sent  Page[api.EarlierWrite] `json:"sent"`
}

func (c *call) proposal() (any, error) {
	vouched, err := c.Backend.Proposal(c.ref())
	if err != nil {
		return nil, err
	}
	p, shown := vouched.Proposal, evidence{Vouched: vouched}
	sum := sha256.Sum256([]byte(p.Preview))
	shown.Verbatim = api.WriteDigest(p.Method, p.URL, p.Header, p.Secret, sum[:]) == p.Digest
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
	page, err := c.Backend.Audit(p.Node, audit.Query{Task: p.Task, Before: made.Items[0].Seq, Limit: pageSize})
	page.Items = slices.DeleteFunc(page.Items, func(r Record) bool { return r.Kind != audit.Request || r.Proposal != "" })
	return page, err
}

func (c *call) sentBesides(p api.Proposal) (Page[api.EarlierWrite], error) {
	others, err := c.Backend.Proposals(Filter{Node: p.Node, Task: p.Task, All: true})
	sent := Page[api.EarlierWrite]{Items: []api.EarlierWrite{}, Next: others.Next}
	for _, other := range others.Items {
		if e := (approval.Entry{Proposal: other}); e.WentOut() && e.ID != p.ID {
			sent.Items = append(sent.Items, e.EarlierWrite())
		}
	}
	return sent, err
}

func (c *call) task() (any, error) {
	task, err := c.Backend.Task(c.ref())
	if err != nil {
		return nil, err
	}
	before, err := position(c.param("after"))
	if err != nil {
		return nil, err
	}
	records, err := c.Backend.Audit(task.Task.Node, audit.Query{Task: task.Task.ID, Before: before, Limit: pageSize})
	steerable := task.Enrolment == "" || strings.HasPrefix(task.Task.Owner, "fleet:") // a node keeps its owner's tasks from the fleet
	return struct {
		Task
		Records Page[Record] `json:"records"`
		MayAct  bool         `json:"may_act"`
	}{task, records, steerable && c.person.steers(task.Task)}, err
}

// position reads the Next of a list that is kept by number.
func position(after string) (uint64, error) {
	number, err := strconv.ParseUint(after, 10, 64)
	if err != nil && after != "" {
		return 0, refusal(node.ErrInvalid, "there is no page %q", text.Clip(after, 64))
	}
	return number, nil
}

// next is the reverse of position.
func next(number uint64) string {
	if number == 0 {
		return ""
	}
	return strconv.FormatUint(number, 10)
}
