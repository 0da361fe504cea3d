package console

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/httpapi"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/text"
)

const (
	// inboxPages is how many of the backend's pages one page of the inbox looks through. Groups are made of what it finds there.
	inboxPages = 10
	// maxRows bounds the proposals that one request can ask about by name.
	maxRows = 100
	// GistSource is how many bytes of its preview a listed proposal needs.
	GistSource = 1024
)

// Inbox is a page of proposals, newest first.
type Inbox struct {
	Page[Row]
	// Tasks and Nodes have the names that the page has come across, to filter by.
	Tasks []string `json:"tasks"`
	Nodes []string `json:"nodes"`
}

// Row is what a list shows of a proposal.
type Row struct {
	api.EarlierWrite
	Task      string                `json:"task"`
	TaskName  string                `json:"task_name"`
	Node      string                `json:"node"`
	Revision  int                   `json:"revision"`
	Digest    string                `json:"digest"`
	Approvers int                   `json:"approvers"`
	Votes     []string              `json:"votes,omitempty"`
	Created   time.Time             `json:"created"`
	Expires   time.Time             `json:"expires"`
	MayRepeat bool                  `json:"may_repeat,omitempty"`
	Decisions []api.RelayedDecision `json:"decisions,omitempty"`
	Gist      string                `json:"gist,omitempty"`     // the start of its preview, on one line
	Obstacle  string                `json:"obstacle,omitempty"` // see SignedProposal; lists leave it out
	Writes    int                   `json:"writes,omitempty"`   // of a plan
}

func rowOf(p api.Proposal) Row {
	row := Row{
		EarlierWrite: p.EarlierWrite(), Task: p.Task, TaskName: p.TaskName, Node: p.Node, Revision: p.Revision, Digest: p.Digest,
		Approvers: p.Approvers, Votes: p.Votes, Created: p.Created, Expires: p.Expires, MayRepeat: p.MayRepeat, Decisions: p.Decisions, Writes: len(p.Plan),
	}
	row.URL, row.Gist = text.Clip(p.URL, 300), gist(p)
	return row
}

// gist tells apart the rows that have one URL, such as OPEN and CLOSE for a valve.
func gist(p api.Proposal) string {
	if p.BodySize == 0 || p.Method == api.MethodPlan {
		return ""
	}
	start := text.Clip(p.Preview, GistSource)
	if _, payload, ok := strings.Cut(start, "\nPayload:\n"); ok && strings.HasPrefix(p.URL, grant.MQTT+"://") {
		start = payload
	}
	return text.Clip(strings.Join(strings.Fields(start), " "), 80)
}

// inbox filters by the task's name or id, by node, and by digest. The open proposals come many at once, so that they can be grouped.
func (c *call) inbox() (any, error) {
	which := c.filter()
	task, digest := c.Query("task"), c.param("digest")
	inbox := Inbox{Page: Page[Row]{Items: []Row{}}, Tasks: []string{}, Nodes: []string{}}
	for range inboxPages {
		page, err := c.Backend.Proposals(which)
		if err != nil {
			return nil, err
		}
		for _, p := range page.Items {
			inbox.Tasks, inbox.Nodes = append(inbox.Tasks, cmp.Or(p.TaskName, p.Task)), append(inbox.Nodes, p.Node)
			ofTask := task == "" || task == p.TaskName || task == p.Task
			if !ofTask || digest != "" && digest != p.Digest {
				continue
			}
			inbox.Items = append(inbox.Items, rowOf(p))
		}
		inbox.Next, which.After = page.Next, page.Next
		if page.Next == "" || which.All && len(inbox.Items) >= PageSize {
			break
		}
	}
	slices.Sort(inbox.Tasks)
	slices.Sort(inbox.Nodes)
	inbox.Tasks, inbox.Nodes = slices.Compact(inbox.Tasks), slices.Compact(inbox.Nodes)
	return inbox, nil
}

// rows returns the proposals in a list of ID/NODE, in its order. One that is no longer kept is null.
func (c *call) rows() (any, error) {
	names := strings.Split(c.param("of"), ",")
	if len(names) > maxRows {
		return nil, httpapi.Errorf(http.StatusBadRequest, "ask about at most %d proposals at once", maxRows)
	}
	page := Page[*Row]{Items: make([]*Row, len(names))}
	for i, name := range names {
		id, node, _ := strings.Cut(name, "/")
		whole, err := c.Backend.Proposal(Ref{node, id})
		if errors.Is(err, store.ErrNotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		page.Items[i] = new(rowOf(whole.Proposal))
		page.Items[i].Obstacle = whole.Obstacle
	}
	return page, nil
}
