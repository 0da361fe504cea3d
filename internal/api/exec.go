package api

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/hutch/hutch/internal/task"
)

// Validate refuses what no guest could start.
func (e *Exec) Validate() error {
	const longestPath = 4095
	switch {
	case len(e.Args) == 0:
		return errors.New("give a command to run")
	case strings.Contains(e.Cwd, "\x00") || len(e.Cwd) > longestPath:
		return errors.New("cwd is not a path (name a folder, from /task or from /)")
	case e.Timeout < 0:
		return errors.New("timeout is negative (use a duration such as 10m)")
	}
	return task.CheckEnv(e.Env)
}

// Described is the command for the audit log. It has the names of the variables, and not their values.
func (e *Exec) Described() []string {
	words := slices.Clone(e.Args)
	if e.Cwd != "" {
		words = append(words, "(in "+e.Cwd+")")
	}
	if len(e.Env) > 0 {
		words = append(words, "(with "+strings.Join(slices.Sorted(maps.Keys(e.Env)), ", ")+")")
	}
	return words
}
