package server

import (
	"fmt"
	"os"

	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/backup"
)

// backup is the one route that gives out secrets and keys, so it is only for those who could read their files.
func (c *call) backup() (any, error) {
	if c.UID != 0 && int(c.UID) != os.Getuid() {
		return nil, fmt.Errorf("%w: a backup holds the node's secrets and keys, so only its owner or root may take one", errForbidden)
	}
	if err := c.Node.DB.Append(audit.Record{Kind: audit.Config, Principal: c.Name, Detail: "take a backup"}); err != nil {
		return nil, fmt.Errorf("%w; a node that is stopped can still be backed up", err)
	}
	if err := c.Node.CheckSpace(c.Node.DB.Bytes()); err != nil {
		return nil, fmt.Errorf("a backup copies the database first: %w", err)
	}
	c.w.Header().Set("Content-Type", "application/x-tar")
	return nil, backup.Source{Kind: backup.Node, Dir: c.Node.Home(), View: c.Node.DB.View, Bulky: c.flag("images")}.Write(c)
}
