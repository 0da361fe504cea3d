package view

import (
	"strings"
	"time"
)

// The states of a deployment, beside report.Converged, Pending and Failed, which it has when all or any of its nodes do.
const (
	RollingOut = "rolling-out"
	Stopped    = "stopped"
	Removing   = "removing"
)

// Deployment is the newest version of one, and how its nodes have fared.
type Deployment struct {
	Name    string            `json:"name"`
	Version int               `json:"version"`
	Serial  int64             `json:"serial"`
	Signed  time.Time         `json:"signed"`
	Select  map[string]string `json:"select,omitempty"`
	State   string            `json:"state"`
	Reason  string            `json:"reason,omitempty"` // what its rollout waits for, or why that has stopped
	// Released is set once every node may have this version.
	Released bool `json:"released"`

	Converged int              `json:"converged"`
	Waiting   int              `json:"waiting"`
	Failed    int              `json:"failed"`
	Nodes     []DeploymentNode `json:"nodes"`
}

// NodeIsOffline is the reason of a node that has yet to hear of a version.
const NodeIsOffline = "it is offline"

// DeploymentNode is one that a deployment selects, or that still has it.
type DeploymentNode struct {
	Node         string `json:"node"`
	Online       bool   `json:"online"` // so this is current
	State        string `json:"state"`
	Version      int    `json:"version,omitempty"` // the last that it had whole
	Reason       string `json:"reason,omitempty"`
	Busy         bool   `json:"busy,omitempty"`  // it is on its way there, and nothing holds it up
	First        bool   `json:"first,omitempty"` // in the rollout
	HeldBack     bool   `json:"held_back,omitempty"`
	Restored     bool   `json:"restored,omitempty"` // its schedules' writes need a person until the next deploy
	LacksSecrets bool   `json:"lacks_secrets,omitempty"`
}

// Explanation is the reason, with a word on its age if the node is offline.
func (n DeploymentNode) Explanation() string {
	if !n.Online && n.Reason != NodeIsOffline {
		return strings.TrimSuffix(NodeIsOffline+", so this is as of its last contact; "+n.Reason, "; ")
	}
	return n.Reason
}
