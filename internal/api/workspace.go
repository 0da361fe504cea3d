package api

import "github.com/hutch/hutch/internal/ignore"

// Workspace makes a task's inputs a project, whose changes can be asked for.
type Workspace struct {
	// Dir is where the client has the project. The node only keeps that name.
	Dir string `json:"dir"`
	// Except names what is at the top of /task but is no part of the project.
	Except []string `json:"except,omitempty"`
	// Ignore holds the ignore rules that are written outside Dir.
	Ignore []ignore.Rule `json:"ignore,omitempty"`
}

// Applied tells a node what a client has written back from a workspace, so that a later apply does not take that for a person's edits.
type Applied struct {
	Dir   string        `json:"dir"`
	Files []AppliedFile `json:"files"`
}

// AppliedFile is one path of an Applied.
type AppliedFile struct {
	Name    []byte `json:"name"`    // a file's name need not be UTF-8
	Version string `json:"version"` // git's mode and object name, or "none"
}
