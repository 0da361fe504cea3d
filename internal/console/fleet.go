package console

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/hutch/hutch/internal/httpapi"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/text"
)

// Fleet is what the Backend of a hub has as well.
type Fleet interface {
	// Deployments are sorted by name, and each has all its nodes, those that have failed first.
	Deployments() []Deployment
	// Command takes what Act has returned as "command".
	Command(key string) (Command, error)
}

// Command is what has come of an action that had to wait for its node.
type Command struct {
	Waits   bool            `json:"waits"`
	Refusal string          `json:"refusal,omitempty"`
	Sent    json.RawMessage `json:"sent,omitempty"` // after a rewind, the writes that stay done
}

// Deployment is the newest version of one, and how its nodes have fared.
type Deployment struct {
	Name      string    `json:"name"`
	Version   int       `json:"version"`
	Signed    time.Time `json:"signed"`
	Select    string    `json:"select"`
	State     string    `json:"state"`
	Reason    string    `json:"reason,omitempty"` // what its rollout waits for, or why that has stopped
	Released  bool      `json:"released"`         // every node may have this version
	Converged int       `json:"converged"`
	Waiting   int       `json:"waiting"`
	Failed    int       `json:"failed"`

	Nodes []Deployed `json:"-"` // pages get a part of them
}

// Deployed is one deployment on one node.
type Deployed struct {
	Name    string `json:"name"`
	Node    string `json:"node,omitempty"`
	State   string `json:"state"`
	Version int    `json:"version,omitempty"` // the last that it had whole
	Reason  string `json:"reason,omitempty"`
	First   bool   `json:"first,omitempty"` // in the rollout
}

// Overview is a deployment with its nodes' reasons, each once.
type Overview struct {
	Deployment
	Causes     []Cause `json:"causes,omitempty"`
	MoreCauses int     `json:"more_causes,omitempty"`
}

// Cause is a state and a reason that some nodes share.
type Cause struct {
	State  string   `json:"state"`
	Reason string   `json:"reason"`
	Nodes  []string `json:"nodes"`
	More   int      `json:"more,omitempty"` // nodes
}

func overviewOf(d Deployment) Overview {
	const mostCauses, mostNames = 5, 5
	var causes []Cause
	index := map[[2]string]int{}
	for _, n := range d.Nodes {
		if n.Reason == "" {
			continue
		}
		at, known := index[[2]string{n.State, n.Reason}]
		if !known {
			at, causes = len(causes), append(causes, Cause{State: n.State, Reason: n.Reason})
			index[[2]string{n.State, n.Reason}] = at
		}
		if cause := &causes[at]; len(cause.Nodes) < mostNames {
			cause.Nodes = append(cause.Nodes, n.Node)
		} else {
			cause.More++
		}
	}
	shown := min(len(causes), mostCauses)
	return Overview{Deployment: d, Causes: causes[:shown], MoreCauses: len(causes) - shown}
}

// pageAt cuts a page from a list that is in memory.
func pageAt[Item any](all []Item, after string) (Page[Item], error) {
	position, err := ParsePosition(after)
	from := int(min(position, uint64(len(all))))
	to := min(from+PageSize, len(all))
	page := Page[Item]{Items: append([]Item{}, all[from:to]...)}
	if to < len(all) {
		page.Next = FormatPosition(uint64(to))
	}
	return page, err
}

// onHub makes a handler of one that needs a fleet.
func onHub(handler func(*call, Fleet) (any, error)) func(*call) (any, error) {
	return func(c *call) (any, error) {
		fleet, ok := c.Backend.(Fleet)
		if !ok {
			return nil, httpapi.Errorf(http.StatusNotFound, "only a hub's console has this page")
		}
		return handler(c, fleet)
	}
}

func (c *call) command(fleet Fleet) (any, error) { return fleet.Command(c.param("key")) }

func (c *call) deployments(fleet Fleet) (any, error) {
	var all []Overview
	for _, d := range fleet.Deployments() {
		all = append(all, overviewOf(d))
	}
	return pageAt(all, c.param("after"))
}

func (c *call) deployment(fleet Fleet) (any, error) {
	all, name, state := fleet.Deployments(), c.param("name"), c.param("state")
	at := slices.IndexFunc(all, func(d Deployment) bool { return d.Name == name })
	if at < 0 {
		return nil, fmt.Errorf("deployment %s: %w", text.Clip(name, 64), store.ErrNotFound)
	}
	matching := slices.DeleteFunc(all[at].Nodes, func(n Deployed) bool { return n.State != cmp.Or(state, n.State) })
	nodes, err := pageAt(matching, c.param("after"))
	return struct {
		Deployment
		Nodes Page[Deployed] `json:"nodes"`
	}{all[at], nodes}, err
}
