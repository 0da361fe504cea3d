package api

import (
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/task"
)

// Lineage is where a child task stands in its tree.
type Lineage struct {
	StartedBy string `json:"started_by,omitempty"` // the task that asked for it
	Depth     int    `json:"depth,omitempty"`      // 1 for a child, 2 for a grandchild
}

// Child is what a task asks of the node to start another. A tar of its inputs follows it, if it has any.
type Child struct {
	Spec    task.Spec `json:"spec"`
	Inherit bool      `json:"inherit,omitempty"` // add the parent's own grants
	Secrets []string  `json:"secrets,omitempty"` // put each on the child's lines for the hosts where the parent has it
}

// Self is what a task may know of itself.
type Self struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Lineage
	Grants []grant.Rule `json:"grants"`
	// AncestorGrants must each allow a request too. The parent's come first.
	AncestorGrants [][]grant.Rule `json:"ancestor_grants"`
	Allowance      Allowance      `json:"allowance"`
}

// Allowance is what a task has left to spend on children.
type Allowance struct {
	Children int      `json:"children"`
	Depth    int      `json:"depth"`  // generations below it
	Joules   *float64 `json:"joules"` // null without a cap
}
