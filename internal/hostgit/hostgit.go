// Package hostgit asks this machine's git about its settings and repositories. No question runs a hook.
package hostgit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const timeout = time.Minute

// Setting is one value in git's configuration.
type Setting struct {
	Key   string // with its section and name in lower case
	Value string
	File  string // where it is set; empty for one from the environment
}

// Settings lists all that holds in dir, the winning value of each key last. Without git there are none.
func Settings(dir string) ([]Setting, error) {
	// Reading settings is harmless, so those of another user's repository count too.
	out, err := run(dir, "-c", "safe.directory=*", "config", "--list", "--show-origin", "--includes", "-z")
	var settings []Setting
	for fields := strings.Split(out, "\x00"); len(fields) >= 2; fields = fields[2:] {
		var s Setting
		s.Key, s.Value, _ = strings.Cut(fields[1], "\n")
		if file, ok := strings.CutPrefix(fields[0], "file:"); ok {
			s.File = Path(dir, file)
		}
		settings = append(settings, s)
	}
	return settings, err
}

// OwnFile locates one of a repository's own files, such as "info/exclude", also for a linked work tree.
func OwnFile(root, name string) string {
	out, err := run(root, "-c", "safe.directory=*", "rev-parse", "--git-path", name)
	if err != nil || out == "" {
		return filepath.Join(root, ".git", name)
	}
	return Path(root, strings.TrimSuffix(out, "\n"))
}

// Tracked lists the files in a work tree's index, relative to its root. Without git there are none.
func Tracked(root string) ([]string, error) {
	out, err := run(root, "-c", "core.fsmonitor=", "ls-files", "-z")
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 }), err
}

// IsWorkTree reports whether dir is the root of one.
func IsWorkTree(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, ".git"))
	return err == nil
}

// Path reads a path as git does in a setting. A relative one starts from base.
func Path(base, value string) string {
	if rest, ok := strings.CutPrefix(value, "~/"); ok {
		return os.Getenv("HOME") + "/" + rest
	}
	if filepath.IsAbs(value) {
		return value
	}
	return base + "/" + value // not cleaned, since ".." may follow a link
}

// UserFolder holds the user's own config and ignore files.
func UserFolder() string {
	if dir := os.Getenv("XDG_CONFIG_HOME"); dir != "" {
		return dir + "/git"
	}
	return os.Getenv("HOME") + "/.config/git"
}

// repositoryVariables are set inside a hook, and would turn git to another repository.
var repositoryVariables = []string{"GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_CONFIG"}

func run(dir string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(repositoryVariables, name)
	})
	out, err := cmd.Output()
	if errors.Is(err, exec.ErrNotFound) {
		return "", nil
	}
	if err != nil {
		return "", fmt.Errorf("ask git about %s: %w: %s", dir, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(out), nil
}
