package webhook

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/text"
)

// Notice is a proposal that waits for a person. It leaves the node unapproved,
// so it has nothing of the write but its method and host.
type Notice struct {
	Node     string    `json:"node"`
	Proposal string    `json:"proposal"`
	Revision int       `json:"revision"`
	State    string    `json:"state"`
	Task     string    `json:"task"`
	TaskName string    `json:"task_name"`
	Method   string    `json:"method"`
	Host     string    `json:"host"`
	Expires  time.Time `json:"expires"`
	Link     string    `json:"link"`
	Expiring bool      `json:"expiring,omitempty"`

	// series is set if an identical proposal may take this one's place. It is the id of the first of them.
	series   string
	lifetime time.Duration
	inbox    string // the link to all proposals
}

// NewNotice takes the console's URL, and whether that is a hub's.
func NewNotice(p *api.Proposal, console string, fleet bool) Notice {
	which := url.Values{"id": {p.ID}}
	if fleet {
		which.Set("node", p.Node)
	}
	n := Notice{
		Node: p.Node, Proposal: p.ID, Revision: p.Revision, State: string(p.State), Task: p.Task, TaskName: p.TaskName,
		Method: p.Method, Expires: p.Expires, Link: console + "#/inbox?" + which.Encode(),
		lifetime: p.Lifetime(), inbox: console + "#/inbox",
	}
	if target, err := url.Parse(p.URL); err == nil {
		n.Host = target.Host
	}
	if len(p.Supersede) > 0 && p.State == api.Pending && p.Revision == 1 {
		n.series = cmp.Or(p.FirstAsked, p.ID)
	}
	return n
}

// key is the same for the notices that a hook needs only one of.
func (n Notice) key() string {
	return fmt.Sprint(n.Node, "/", cmp.Or(n.series, n.Proposal), "/", n.Revision, "/", n.State)
}

func brief(s string) string { return text.Line(text.Clip(s, 80)) }

func (n Notice) write() string {
	if n.Method == api.MethodPlan {
		return "plan"
	}
	return brief(n.Method) + " to " + brief(n.Host)
}

func (n Notice) words() (title, message string) {
	task := strings.TrimSpace(brief(n.TaskName) + " " + brief(n.Task))
	if n.State == string(api.Unknown) {
		return "A write needs checking on " + brief(n.Node), fmt.Sprintf("Task %s may have sent a %s.", task, n.write())
	}
	message = fmt.Sprintf("Task %s asks to send a %s.", task, n.write())
	if n.Expiring {
		return "A proposal is about to expire on " + brief(n.Node), message + n.Expires.UTC().Format(" It expires at 2006-01-02 15:04 MST.")
	}
	return "Approval needed on " + brief(n.Node), message
}

func (n Notice) link() (target, label string) { return n.Link, "Review it" }

// digest stands for several notices. It has the fields of the oldest, so that a program that knows only notices can read it.
type digest struct {
	Notice
	Count   int      `json:"count"`
	Notices []Notice `json:"notices"` // the oldest maxListed

	all []Notice
}

const maxListed = 100

// together returns one message for the notices.
func together(notices []Notice) content {
	if len(notices) == 1 {
		return notices[0]
	}
	return digest{notices[0], len(notices), notices[:min(len(notices), maxListed)], notices}
}

func (d digest) words() (title, message string) {
	const maxLines = 3 // which keeps the message within what Slack takes, however it is escaped
	nodes, counts := map[string]bool{}, map[string]int{}
	var kinds []string
	for _, n := range d.all {
		kind := n.write() + " from " + brief(cmp.Or(n.TaskName, n.Task))
		if n.State == string(api.Unknown) {
			kind += ", which may have been sent"
		}
		if counts[kind] == 0 {
			kinds = append(kinds, kind)
		}
		nodes[n.Node] = true
		counts[kind]++
	}
	slices.SortStableFunc(kinds, func(a, b string) int { return counts[b] - counts[a] })
	var lines []string
	rest := d.Count
	for _, kind := range kinds[:min(len(kinds), maxLines)] {
		lines, rest = append(lines, fmt.Sprintf("%d × %s", counts[kind], text.Clip(kind, 180))), rest-counts[kind]
	}
	if rest > 0 {
		lines = append(lines, fmt.Sprint(rest, " more"))
	}
	what, where := "need a person", brief(d.Node)
	if d.Expiring {
		what = "are about to expire"
	}
	if len(nodes) > 1 {
		where = fmt.Sprint(len(nodes), " nodes")
	}
	return fmt.Sprintf("%d proposals %s on %s", d.Count, what, where), strings.Join(lines, "; ") + "."
}

func (d digest) link() (target, label string) { return d.inbox, "Review them" }
