package hubconsole

import (
	"fmt"
	"slices"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/sync/view"
)

func retired(n view.Node) bool { return n.State == view.Revoked || n.State == view.Replaced }

// addressOf is empty unless the node's name now leads to another board.
func addressOf(n view.Node) string {
	if n.State == view.Replaced {
		return n.Address
	}
	return ""
}

// obstacle says why no browser can command a node. Whether a node takes browsers' keys is not known before its first status.
func obstacle(n view.Node) string {
	switch {
	case retired(n):
		return fmt.Sprintf("the node %s has been %s, so no command can reach it. This is how things stood at its last contact", n.Name, n.State)
	case n.Version != "" && !slices.Contains(n.Allows, "browser"):
		return fmt.Sprintf("the node %s obeys no key in a browser (use hutch fleet, or have it join with --allow browser)", n.Name)
	}
	return ""
}

// listed is a proposal for a list. One that still asked when its node was retired would otherwise seem to wait for a person for ever.
func (b backend) listed(p view.Proposal) api.Proposal {
	if p.State.Asks() {
		if how := b.hub.Nodes.Retirement(p.Address); how != "" {
			p.State = api.ProposalState("node " + how)
		}
	}
	return p.Proposal
}
