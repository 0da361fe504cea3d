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
