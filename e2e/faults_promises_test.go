//go:build faults

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// promises is all that a node has told its clients, and so must still know after a power cut.
type promises struct {
	tasks      map[string]task // as last seen
	logs       map[string]string
	proposals  map[string]proposal
	secrets    []string
	checkpoint string // of the audit log
}

func newPromises() *promises {
	return &promises{tasks: map[string]task{}, logs: map[string]string{}, proposals: map[string]proposal{}}
}

// ask is decode for a node that may lose its power at any time.
func ask[T any](n *node, args ...string) (value T, answered bool) {
	r := n.run(append(args, "--json")...)
	return value, r.code == 0 && json.Unmarshal([]byte(r.stdout), &value) == nil
}

// hear notes what the node now says of its latest work.
func (p *promises) hear(n *node) {
	proposals, _ := ask[[]proposal](n, "proposals", "--last", "6")
	for _, found := range proposals {
		p.proposals[found.ID] = found
	}
	tasks, _ := ask[[]task](n, "ps", "--last", "3")
	for _, found := range tasks {
		p.tasks[found.ID] = found
		if found.ExitCode != nil && p.logs[found.ID] == "" {
			if r := n.run("logs", found.ID); r.code == 0 {
				p.logs[found.ID] = r.stdout
			}
		}
	}
}

func (p *promises) hearCheckpoint(n *node) {
	if r := n.run("audit", "checkpoint"); r.code == 0 {
		p.checkpoint = r.stdout
	}
}

// mayBecome is where a proposal can go from each state, with nobody but the test to decide.
var mayBecome = map[string][]string{
	"pending":  {"pending", "approved", "sent", "unknown"},
	"approved": {"approved", "sent", "unknown"},
	"sent":     {"sent"},
	"unknown":  {"unknown"},
}

// broken compares the promises, and what the shop has received, with what the node knows now.
func (p *promises) broken(n *node, s *shop) (faults []string) {
	n.t.Helper()
	fault := func(format string, args ...any) { faults = append(faults, fmt.Sprintf(format, args...)) }
	verify := []string{"audit", "verify"}
	if p.checkpoint != "" {
		verify = append(verify, "--checkpoint", n.file("checkpoint", p.checkpoint))
	}
	if r := n.run(verify...); r.code != 0 {
		fault("%s", r.stderr)
	}

	tasks := map[string]task{}
	for _, found := range decode[[]task](n, "ps", "--all") {
		tasks[found.ID] = found
	}
	for id, was := range p.tasks {
		if now, found := tasks[id]; !found {
			fault("task %s is lost", id)
		} else if was.ExitCode != nil && now.State != was.State {
			fault("task %s had %s, and is now %s", id, was.State, now.State)
		}
	}
	for _, found := range decode[[]task](n, "ps", "--last", "3") { // the older ones have been through earlier cuts
		if was, heard := p.logs[found.ID]; heard && n.run("logs", found.ID).stdout != was {
			fault("the log of task %s has changed", found.ID)
		}
	}
	secrets := decode[[]struct{ Name string }](n, "secret", "ls")
	for _, name := range p.secrets {
		if !slices.Contains(secrets, struct{ Name string }{name}) {
			fault("secret %s is lost", name)
		}
	}

	// The shop first: the node is at work, and has stored whatever has arrived by now.
	received := s.requests("POST")
	intents := map[string]bool{}
	for _, r := range n.audit("send") {
		intents[r.URL] = true
	}
	proposals := map[string]proposal{}
	for _, found := range n.proposals() {
		proposals[found.ID] = found
	}
	for id, was := range p.proposals {
		if now, found := proposals[id]; !found {
			fault("proposal %s is lost", id)
		} else if !slices.Contains(mayBecome[was.State], now.State) {
			fault("the proposal for %s was %s, and is now %s", was.URL, was.State, now.State)
		}
	}
	for _, r := range received {
		if !intents["http://shop.test"+r.target] {
			fault("%s was sent, and the log does not say so", r.target)
		}
		if count := s.count("POST", r.target); count > 1 {
			fault("%s was sent %d times", r.target, count)
		}
	}
	for found := range maps.Values(proposals) {
		if path := strings.TrimPrefix(found.URL, "http://shop.test"); found.State == "sent" && s.count("POST", path) == 0 {
			fault("%s is said to be sent, and was not", path)
		}
	}
	return faults
}
