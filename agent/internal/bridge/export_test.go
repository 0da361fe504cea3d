package bridge

import (
	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/sync/converge"
	"github.com/hutch/hutch/sync/link"
)

// NewHost is the node as a link would see it, for a member named pi.
func NewHost(parts node.Parts, allows ...string) link.Host {
	converger, _ := converge.Open(parts.DB, nil, observer{Parts: parts}) // it has no deployments to read
	return &host{Parts: parts, converger: converger, member: &link.Membership{Name: "pi", Allows: allows}}
}

// Wipe is what a revocation can ask for.
var Wipe = wipe
