package gitguard

import (
	"archive/tar"
	"bufio"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/hutch/hutch/internal/archive"
	"github.com/hutch/hutch/internal/hostgit"
)

// Destination judges the entries of one tar as Stream does, and by the repositories that are in or around a folder.
type Destination struct {
	dir     string // absolute, with no links in it
	stream  Stream
	inUse   pathsInUse
	gitDirs map[string]bool // for each folder that has been looked at, whether it is a repository's own
}

// Open fails for a folder that is itself among git's files. The folder need not exist.
func Open(dir string) (*Destination, error) {
	resolved, _, err := archive.Resolve(dir)
	if err != nil {
		return nil, err
	}
	d := &Destination{dir: resolved, gitDirs: map[string]bool{}}
	if err := d.inUse.addUserFiles(); err != nil {
		return nil, err
	}
	inGit, at := false, "/"
	for part := range strings.SplitSeq(resolved, "/") {
		completes := completesGitDir(at, part)
		at = filepath.Join(at, part)
		isGitDir, err := d.visit(at)
		if err != nil {
			return nil, err
		}
		// A work tree may lie inside its repository's folder.
		inGit = inGit && !hostgit.IsWorkTree(at) || isGitDir || completes || fold(part) == ".git"
		inGit = inGit || d.inUse.covers(at, true)
	}
	if inGit {
		return nil, fmt.Errorf("copy into %s: git keeps its own files or its hooks there (choose another folder)", dir)
	}
	return d, nil
}

// Objection says why an entry is to be left out, or returns "". Those before it must have been unpacked.
func (d *Destination) Objection(header *tar.Header, content *bufio.Reader) (string, error) {
	if why := d.stream.Objection(header, content); why != "" {
		return why, nil
	}
	at, parts := d.dir, strings.Split(path.Clean(header.Name), "/")
	for i, part := range parts {
		if completesGitDir(at, part) {
			return whyBare, nil
		}
		at = filepath.Join(at, part)
		isDir := i < len(parts)-1 || header.Typeflag == tar.TypeDir
		if d.inUse.covers(at, isDir) {
			return whyInUse, nil
		}
		if !isDir {
			break
		}
		if isGitDir, err := d.visit(at); isGitDir || err != nil {
			return whyGitsOwn, err
		}
	}
	return "", nil
}

// visit learns of the repository in a folder, if there is one, and reports whether the folder is a repository's own.
func (d *Destination) visit(dir string) (bool, error) {
	if isGitDir, known := d.gitDirs[dir]; known {
		return isGitDir, nil
	}
	isGitDir := looksLikeGitDir(dir, "")
	d.gitDirs[dir] = isGitDir
	if isGitDir || hostgit.IsWorkTree(dir) {
		return isGitDir, d.inUse.addRepository(dir)
	}
	return false, nil
}

// completesGitDir reports whether dir lacks only that name to be a repository. A task could build one over several copies.
func completesGitDir(dir, name string) bool {
	switch folded := fold(name); folded {
	case "head", "objects", "refs", "commondir":
		return looksLikeGitDir(dir, folded) && !looksLikeGitDir(dir, "")
	}
	return false
}

func looksLikeGitDir(dir, assumed string) bool {
	has := func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return err == nil || strings.ToLower(name) == assumed
	}
	return has("HEAD") && (has("commondir") || has("objects") && has("refs"))
}
