package api

// Sandboxes is what hutch mcp hands to its helper: the task that each sandbox is a copy of.
type Sandboxes struct {
	Submission
	Most    int    `json:"most"`
	Binary  string `json:"binary"` // hutch itself, which can start a node
	Version string `json:"version"`
}
