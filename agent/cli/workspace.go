package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/ignore"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/internal/transfer"
)

func workspaceFlag(cmd *cobra.Command, dir *string) {
	cmd.Flags().Func("workspace", "copy this `folder` to /task, and keep the task's changes for hutch diff and hutch apply", func(value string) error {
		if value == "" {
			return errors.New("name a folder")
		}
		*dir = value
		return nil
	})
}

// withWorkspace describes a folder for the node, and returns all that is to be copied in. If dir is empty, that is only the task's inputs.
func withWorkspace(dir string, spec *task.Spec) (_ *api.Workspace, inputs []string, err error) {
	if dir == "" {
		return nil, spec.Inputs, nil
	}
	if dir, err = realFolder(dir); err != nil {
		return nil, nil, fmt.Errorf("workspace: %w", err)
	}
	matcher, err := ignore.New(dir)
	if err != nil {
		return nil, nil, fmt.Errorf("workspace: %w", err)
	}
	workspace := &api.Workspace{Dir: dir, Ignore: matcher.OuterRules()}
	for _, input := range spec.Inputs {
		name := transfer.InputName(input)
		own, notThere := os.Stat(filepath.Join(dir, name))
		given, _ := os.Stat(input) // packing tells of a missing one
		switch {
		case notThere != nil:
			workspace.Except = append(workspace.Except, name)
		case given != nil && !os.SameFile(own, given):
			return nil, nil, fmt.Errorf("input %s would be mixed with the workspace's files (give it a name that %s lacks)", input, dir)
		}
	}
	if rules, _ := spec.Rules(); slices.ContainsFunc(rules, func(rule grant.Rule) bool { return rule.Source != "" }) {
		if _, err := os.Lstat(filepath.Join(dir, "sources")); err == nil {
			return nil, nil, fmt.Errorf("the task's sources would be mixed with %s/sources (leave them out, or rename that)", dir)
		}
		workspace.Except = append(workspace.Except, "sources")
	}
	return workspace, slices.Concat([]string{dir + "/."}, spec.Inputs), nil
}

// realFolder returns a folder's absolute path, with no links in it.
func realFolder(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	if info, err := os.Stat(dir); err != nil {
		return "", err
	} else if !info.IsDir() {
		return "", fmt.Errorf("%s is not a folder", dir)
	}
	return filepath.EvalSymlinks(dir)
}
