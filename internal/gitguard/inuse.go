package gitguard

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hutch/hutch/internal/archive"
	"github.com/hutch/hutch/internal/hostgit"
)

// pathsInUse are the files and folders that git takes hooks and settings from, whether or not they exist yet.
type pathsInUse struct {
	folded   [][]string    // the parts of each
	existing []fs.FileInfo // for the spellings that only the file system knows
}

// addUserFiles adds the system's and the user's settings, which apply in every repository.
func (u *pathsInUse) addUserFiles() error {
	for _, file := range []string{
		"/etc/gitconfig", "/usr/share/git-core/templates", os.Getenv("HOME") + "/.gitconfig", hostgit.UserFolder() + "/config",
		os.Getenv("GIT_CONFIG_SYSTEM"), os.Getenv("GIT_CONFIG_GLOBAL"), os.Getenv("GIT_TEMPLATE_DIR"),
	} {
		u.add(file)
	}
	return u.addSettings("/")
}

func (u *pathsInUse) addRepository(root string) error {
	u.addHooks(hostgit.OwnFile(root, "hooks"))
	u.add(hostgit.OwnFile(root, "config"))
	return u.addSettings(root)
}

func (u *pathsInUse) addSettings(root string) error {
	settings, err := hostgit.Settings(root)
	var lastFile string
	for _, s := range settings {
		if s.File != lastFile {
			lastFile = s.File
			u.add(s.File)
		}
		includes := s.Key == "include.path" || strings.HasPrefix(s.Key, "includeif.") && strings.HasSuffix(s.Key, ".path")
		relative := !strings.HasPrefix(s.Value, "/") && !strings.HasPrefix(s.Value, "~/")
		switch {
		case s.Value == "":
		case includes:
			dir, _ := filepath.Split(s.File)
			u.add(hostgit.Path(dir, s.Value))
		case relative && root == "/": // it means something only in a repository
		case s.Key == "core.hookspath":
			u.addHooks(hostgit.Path(root, s.Value))
		case s.Key == "init.templatedir", s.Key == "core.fsmonitor" && strings.Contains(s.Value, "/"):
			u.add(hostgit.Path(root, s.Value))
		}
	}
	return err
}

// addHooks adds a folder of hooks, and the files that those link to.
func (u *pathsInUse) addHooks(dir string) {
	u.add(dir)
	if filepath.Base(dir) == "_" { // Husky's hooks run the files of the same names in the folder above
		u.add(filepath.Dir(filepath.Clean(dir)))
	}
	hooks, _ := os.ReadDir(dir)
	for _, hook := range hooks {
		if hook.Type() == fs.ModeSymlink {
			u.add(dir + "/" + hook.Name())
		}
	}
}

// add takes the place that name leads to, and each link on the way, which could be turned elsewhere.
func (u *pathsInUse) add(name string) {
	if name == "" {
		return
	}
	target, links, err := archive.Resolve(name)
	if err == nil {
		links = append(links, target)
	}
	for _, path := range links {
		u.folded = append(u.folded, foldedParts(path))
		if info, err := os.Lstat(path); err == nil {
			u.existing = append(u.existing, info)
		}
	}
}

// covers reports whether path is in use. Above one that is, only a folder may be made, since a link would move it.
func (u *pathsInUse) covers(path string, isDir bool) bool {
	parts := foldedParts(path)
	for _, used := range u.folded {
		above := len(parts) < len(used) && slices.Equal(parts, used[:len(parts)])
		if slices.Equal(parts, used) || above && !isDir {
			return true
		}
	}
	info, err := os.Lstat(path)
	return err == nil && slices.ContainsFunc(u.existing, func(used fs.FileInfo) bool { return os.SameFile(info, used) })
}
