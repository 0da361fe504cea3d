package webhook

import (
	"net/url"
	"strings"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/text"
)

// event is an api.NodeEvent as a webhook gets it.
type event struct {
	api.NodeEvent
	Link string `json:"link"`
}

// newEvent takes the console's URL. Like a Notice, it keeps nothing of a write but its method and host, since nobody has approved sending more.
func newEvent(e api.NodeEvent, console string) event {
	page, which := "node", url.Values{"node": {e.Node}}
	switch {
	case e.Task != nil:
		page, which["id"] = "task", []string{e.Task.ID}
		e.Task = new(*e.Task)
		e.Task.Refusals = nil
	case e.Proposal != nil:
		page, which["id"] = "inbox", []string{e.Proposal.ID}
		e.Proposal = new(*e.Proposal)
		target, err := url.Parse(e.Proposal.URL)
		e.Proposal.URL, e.Proposal.Reason = "", ""
		if err == nil {
			e.Proposal.URL = target.Scheme + "://" + target.Host
		}
	case e.Node == "":
		return event{e, console}
	}
	return event{e, console + "#/" + page + "?" + which.Encode()}
}

func (e event) words() (title, message string) {
	node := text.Line(text.Clip(e.Node, 80))
	switch {
	case e.Task != nil && e.Task.State == api.Failed:
		title = "A task has failed on " + node
	case e.Task != nil:
		title = "A task has ended on " + node
	case e.Proposal != nil:
		title = "A proposal on " + node
	case e.Kind == api.EventProblems:
		title = "Problems on " + node
	case e.Kind == api.EventGap:
		title = "Events are missing"
	case e.Kind == api.EventJoined, e.Kind == api.EventLeft:
		title = node + " has " + e.Kind
	default:
		title = node + " is " + e.Kind
	}
	const longest = 2000 // Slack refuses a section of more than 3,000 characters
	message = strings.TrimSpace(text.Clip(e.Detail(), longest/len("&amp;")))
	if message == "" {
		message = "Noted at " + e.Time.Format("2006-01-02 15:04:05 MST") + "."
	}
	return title, message
}

func (e event) link() (target, label string) { return e.Link, "Open it" }
