package channel

import "github.com/hutch/hutch/internal/ignore"

// Workspace makes a file system the contents of TaskDir, under an overlay that keeps the task's changes apart.
type Workspace struct {
	User   string        `json:"user,omitempty"`
	Except []string      `json:"except,omitempty"` // names at its top whose changes are not wanted
	Ignore []ignore.Rule `json:"ignore,omitempty"`
}

// Owner is the user of a Workspace in the guest's own numbers. The files are to be theirs.
type Owner struct {
	UID uint32 `json:"uid"`
	GID uint32 `json:"gid"`
}

// Changes names an overlay of the guest.
type Changes struct {
	// Workspace asks for the changes to the workspace, without git's own files or new ones that are ignored.
	// Otherwise it is for those to the image, without what belongs to one run only.
	Workspace bool `json:"workspace,omitempty"`
}

// Port is where a server in the guest listens.
type Port struct {
	Number uint16 `json:"number"`
}
