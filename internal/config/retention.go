package config

import (
	"errors"

	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/internal/yamlfile"
)

// Retention bounds what a node keeps of work that is over.
type Retention struct {
	Tasks int        `json:"tasks" yamlfile:"nonzero"`
	Size  units.Size `json:"size" yamlfile:"nonzero"` // of their files, apart from checkpoints
	// Records is how many a node in no fleet keeps. Unset, it keeps all: they have no
	// other copy, and a task could push out the record of what it did.
	Records int `json:"records,omitempty" yamlfile:"nonzero"`
}

var defaultRetention = Retention{Tasks: 1000, Size: 2 * units.GiB}

func (r Retention) check() error {
	switch {
	case r.Tasks < 1:
		return yamlfile.At(errors.New("tasks must be more than 0 (leave it out for the default)"), "tasks")
	case r.Records < 0:
		return yamlfile.At(errors.New("records must be more than 0 (leave it out to keep them all)"), "records")
	}
	return nil
}
