// Package ignore decides what of a folder stays on the host, by git's ignore rules and by .hutchignore files.
package ignore

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/hutch/hutch/internal/hostgit"
)

// Matcher judges the entries below one folder, which is itself never ignored.
type Matcher struct {
	stack []folder // from the top down to the folder of the last entry
}

// folder is the rules that hold for the entries of one. In each list, the last pattern that matches decides.
type folder struct {
	path       string
	git, hutch []pattern
	ignoreCase bool
	tracked    func(path string) bool // for the files in the repository's index, and their folders; nil outside of one
	isCopy     bool                   // see NewForCopy
	ignored    bool                   // git ignores it, and it is entered only for its tracked files
	gitsOwn    bool                   // it is .git, or below that
}

// New reads the rules that hold for dir, which is absolute and has no links in it.
func New(dir string) (*Matcher, error) {
	var top folder
	var above []string
	for _, path := range foldersDownTo(dir) {
		if path == dir {
			top.git, top.hutch = withoutRulesFor(dir, above, top.git), withoutRulesFor(dir, above, top.hutch)
		}
		var err error
		top, err = top.enter(path)
		if err != nil {
			return nil, err
		}
		above = append(above, path)
	}
	return &Matcher{stack: []folder{top}}, nil
}

// foldersDownTo lists those from the root of dir's repository down to dir, or else dir alone.
func foldersDownTo(dir string) []string {
	folders := []string{dir}
	for !hostgit.IsWorkTree(folders[0]) {
		if folders[0] == "/" {
			return []string{dir}
		}
		folders = slices.Insert(folders, 0, filepath.Dir(folders[0]))
	}
	return folders
}

// withoutRulesFor drops the patterns that would leave out all of dir, since that was asked for by name.
func withoutRulesFor(dir string, above []string, patterns []pattern) []pattern {
	return slices.DeleteFunc(patterns, func(p pattern) bool {
		hidesDir := p.matches(dir, true) || slices.ContainsFunc(above, func(path string) bool { return p.matches(path, true) })
		return !p.negated && (hidesDir || p.emptiesFolder(dir))
	})
}

// Ignores judges an entry. Calls must come in the order of a walk that skips the folders which are ignored.
func (m *Matcher) Ignores(path string, isDir bool) (bool, error) {
	for len(m.stack) > 1 && m.stack[len(m.stack)-1].path != filepath.Dir(path) {
		m.stack = m.stack[:len(m.stack)-1]
	}
	parent := m.stack[len(m.stack)-1]
	ignored, decided := lastMatch(parent.hutch, path, isDir)
	if ignored && !parent.isCopy {
		return true, nil
	}
	if !decided && !parent.gitsOwn && (filepath.Base(path) != ".git" || parent.ignored) {
		ignored, _ = lastMatch(parent.git, path, isDir)
		ignored = ignored || parent.ignored
	}
	if ignored && (parent.tracked == nil || !parent.tracked(path)) {
		return true, nil
	}
	if !isDir {
		return false, nil
	}
	entered, err := parent.enter(path)
	entered.ignored = ignored && (parent.isCopy || !hostgit.IsWorkTree(path)) // a submodule is tracked as a whole
	m.stack = append(m.stack, entered)
	return false, err
}

func lastMatch(patterns []pattern, path string, isDir bool) (ignored, decided bool) {
	for _, p := range slices.Backward(patterns) {
		if p.matches(path, isDir) {
			return !p.negated, true
		}
	}
	return false, false
}

// enter returns the rules of a folder in f.
func (f folder) enter(path string) (folder, error) {
	f.path = path
	if filepath.Base(path) == ".git" {
		// A pattern such as "logs" or "*.pack" would break the repository, so only one that names .git counts in there.
		f.gitsOwn = true
		f.hutch = slices.DeleteFunc(slices.Clone(f.hutch), func(p pattern) bool { return !strings.Contains(p.glob, ".git/") })
	}
	if f.gitsOwn {
		return f, nil
	}
	if !f.isCopy && hostgit.IsWorkTree(path) {
		if err := f.openRepository(); err != nil {
			return f, err
		}
	}
	git, gitErr := readPatterns(path+"/.gitignore", path, f.ignoreCase)
	hutch, hutchErr := readPatterns(path+"/.hutchignore", path, f.ignoreCase)
	f.git, f.hutch = slices.Concat(f.git, git), slices.Concat(f.hutch, hutch)
	return f, errors.Join(gitErr, hutchErr)
}

// openRepository adds the ignore files that git keeps outside the work tree.
// If git cannot read the repository, its defaults hold and no file counts as tracked.
func (f *folder) openRepository() error {
	root, userFile := f.path, hostgit.UserFolder()+"/ignore"
	settings, _ := hostgit.Settings(root)
	for _, s := range settings {
		switch s.Key {
		case "core.excludesfile":
			userFile = hostgit.Path(root, s.Value)
		case "core.ignorecase":
			f.ignoreCase = s.Value == "true"
		}
	}
	user, err := readPatterns(userFile, root, f.ignoreCase)
	if err != nil && !errors.Is(err, fs.ErrPermission) { // as after su, where HOME is another user's
		return err
	}
	own, err := readPatterns(hostgit.OwnFile(root, "info/exclude"), root, f.ignoreCase)
	f.git = slices.Concat(f.git, user, own)
	index := sync.OnceValue(func() map[string]bool {
		files, _ := hostgit.Tracked(root)
		tracked := map[string]bool{}
		for _, file := range files {
			for path := filepath.Join(root, file); !tracked[path]; path = filepath.Dir(path) {
				tracked[path] = true
			}
		}
		return tracked
	})
	f.tracked = func(path string) bool { return index()[path] }
	return err
}
