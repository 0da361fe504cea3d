package desired

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/sync/message"
)

// MaxDeployments bounds the names that a fleet has used, since a removal is remembered too.
const MaxDeployments = 256

// Deployment is one version of what some nodes are to have.
type Deployment struct {
	Name    string `json:"name"`
	Version int    `json:"version"` // counts the changes, for people
	// Previous is the serial of the last other version that had gone to all. It holds during a rollout, and a rollback returns to it.
	Previous int64             `json:"previous,omitempty"`
	Rollback int               `json:"rollback,omitempty"` // the version that it repeats
	Removed  bool              `json:"removed,omitempty"`
	Select   map[string]string `json:"select,omitempty"`
	Rollout  *Rollout          `json:"rollout,omitempty"`
	// Secrets is a digest of the secrets' names, sources and hosts, if it has any.
	Secrets string `json:"secrets,omitempty"`
	// Restored has the addresses of nodes that the admin knew to have been restored. They may install its schedules again.
	Restored []string `json:"restored,omitempty"`
	Parts    []Part   `json:"parts,omitempty"` // in the order that they need
}

// Rollout has the hub hold a version back from most nodes, until the first have run it for a time.
type Rollout struct {
	First map[string]string `json:"first" yamlfile:"required"`
	Soak  units.Duration    `json:"soak"`
}

// Part is a command that a node gives itself.
type Part struct {
	Name string `json:"name"`
	// Arch is set where parts of one name are alternatives.
	Arch   string          `json:"arch,omitempty"`
	Claims []Claim         `json:"claims"`
	Kind   message.Kind    `json:"kind"`
	Body   json.RawMessage `json:"body"`
	Data   *message.Blob   `json:"data,omitempty"`
	// More is further data that the node may ask the hub for.
	More []message.Blob `json:"more,omitempty"`
}

// Digest differs whenever the command does.
func (p Part) Digest() string {
	encoded, _ := json.Marshal([]any{p.Kind, p.Body, p.Data})
	return message.BlobOf(encoded).SHA256[:32]
}

// Blobs is all the data that the hub has to keep for the deployment.
func (d *Deployment) Blobs() (blobs []message.Blob) {
	for _, p := range d.Parts {
		if p.Data != nil {
			blobs = append(blobs, *p.Data)
		}
		blobs = append(blobs, p.More...)
	}
	return blobs
}

// Selects reports whether the deployment is for a node with these labels.
func (d *Deployment) Selects(labels map[string]string) bool {
	return !d.Removed && Matches(d.Select, labels)
}

// GoesFirst reports whether a node with these labels starts the rollout.
func (d *Deployment) GoesFirst(labels map[string]string) bool {
	return d.Rollout != nil && d.Selects(labels) && Matches(d.Rollout.First, labels)
}

// Claim names something on a node that only one deployment can set, as "KIND NAME".
type Claim string

// The kinds of claim.
const (
	ConfigKey = "config"
	Secret    = "secret"
	Model     = "model"
	Image     = "image"
	Schedule  = "schedule"
	Release   = "hutch"
)

// NewClaim takes one of the kinds.
func NewClaim(kind, name string) Claim { return Claim(kind + " " + name) }

// Split returns what NewClaim was given.
func (c Claim) Split() (kind, name string) {
	kind, name, _ = strings.Cut(string(c), " ")
	return kind, name
}

// Is reports whether the claim is of one of the kinds.
func (c Claim) Is(kinds ...string) bool {
	kind, _ := c.Split()
	return slices.Contains(kinds, kind)
}

// Claims returns those of all the parts, sorted.
func Claims(parts []Part) (claims []Claim) {
	for _, p := range parts {
		claims = append(claims, p.Claims...)
	}
	slices.Sort(claims)
	return slices.Compact(claims)
}

// Conflict returns an error if two of the deployments would set one thing on a node with these labels.
func Conflict(deployments []*Deployment, labels map[string]string) error {
	owners := map[Claim]string{}
	for _, d := range deployments {
		if !d.Selects(labels) {
			continue
		}
		for _, claim := range Claims(d.Parts) {
			if other, taken := owners[claim]; taken {
				return fmt.Errorf("the deployments %s and %s would both set %s", other, d.Name, claim)
			}
			owners[claim] = d.Name
		}
	}
	return nil
}

// Removal is the body of the command with which a node takes away what a deployment no longer has.
type Removal struct {
	// Claims has, for a config key, the YAML that it had before the deployment, if it had any.
	Claims map[Claim]string `json:"claims"`
}
