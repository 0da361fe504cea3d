package erofs

import (
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// These bound the memory of the tree. Entries that a later layer removes still count.
	maxEntries    = 500_000
	maxNameBytes  = 32 << 20
	maxXattrBytes = 32 << 20
	maxDepth      = 1024

	// These are Linux's own.
	maxName     = 255
	maxPath     = 4095
	maxSymlinks = 40
)

var (
	errMissing   = errors.New("no such entry")
	errNotFolder = errors.New("a parent is not a folder")
)

// An entry is a name in a folder.
type entry struct {
	node  *inode
	layer uint32 // the last layer that wrote it or something below it
}

// A tree holds the names of all layers so far.
type tree struct {
	root       *inode
	layer      uint32
	entries    int
	nameBytes  int
	xattrBytes int
	orphans    []*inode // files with data that have lost their last name
}

func (t *tree) countEntry() error {
	if t.entries++; t.entries > maxEntries {
		return fmt.Errorf("too many entries: an image holds at most %d", maxEntries)
	}
	return nil
}

func (t *tree) countXattrs(node *inode) error {
	if t.xattrBytes += len(node.xattrs); t.xattrBytes > maxXattrBytes {
		return fmt.Errorf("too many extended attributes: an image holds at most %d MiB of them", maxXattrBytes>>20)
	}
	return nil
}

// folder finds dir, following symlinks as a process whose root is the image would. For writing, it
// makes missing folders, and claims those on the way for this layer.
func (t *tree) folder(dir string, writing bool) (*inode, error) {
	ancestors := []*inode{t.root}
	for symlinks := 0; dir != ""; {
		var name string
		name, dir, _ = strings.Cut(dir, "/")
		if name == "" || name == "." {
			continue
		}
		if name == ".." {
			ancestors = ancestors[:max(1, len(ancestors)-1)]
			continue
		}
		node, err := t.step(ancestors[len(ancestors)-1], name, writing)
		switch {
		case err != nil:
			return nil, err
		case node.is(unix.S_IFDIR):
			if ancestors = append(ancestors, node); len(ancestors) > maxDepth {
				return nil, fmt.Errorf("folders nest deeper than %d", maxDepth)
			}
		case node.is(unix.S_IFLNK):
			if symlinks++; symlinks > maxSymlinks {
				return nil, errors.New("the path runs through a loop of symlinks")
			}
			if strings.HasPrefix(node.target, "/") {
				ancestors = ancestors[:1]
			}
			dir = node.target + "/" + dir
		default:
			return nil, errNotFolder
		}
	}
	return ancestors[len(ancestors)-1], nil
}

func (t *tree) step(parent *inode, name string, writing bool) (*inode, error) {
	child, ok := parent.children[name]
	switch {
	case !ok && !writing:
		return nil, errMissing
	case !ok:
		node := newFolder()
		if err := t.countEntry(); err != nil {
			return nil, err
		}
		return node, t.link(parent, name, node)
	case writing && child.layer != t.layer && child.node.is(unix.S_IFDIR):
		t.claim(parent, name, child.node)
	}
	return child.node, nil
}

// claim records node under name as this layer's. The name is copied, since the map keeps it.
func (t *tree) claim(parent *inode, name string, node *inode) {
	parent.children[strings.Clone(name)] = entry{node, t.layer}
}

// put places node in dir. A folder over a folder keeps its contents; anything else is replaced.
func (t *tree) put(dir, name string, node *inode) error {
	if name == "." {
		if !node.is(unix.S_IFDIR) {
			return errors.New("the root must be a folder")
		}
		t.root.attributes = node.attributes
		return nil
	}
	parent, err := t.folder(dir, true)
	if err != nil {
		return err
	}
	if old, ok := parent.children[name]; ok && old.node.is(unix.S_IFDIR) && node.is(unix.S_IFDIR) {
		old.node.attributes = node.attributes
		t.claim(parent, name, old.node)
		return nil
	}
	return t.link(parent, name, node)
}

func (t *tree) link(parent *inode, name string, node *inode) error {
	if len(name) > maxName {
		return fmt.Errorf("a name is longer than %d bytes", maxName)
	}
	if t.nameBytes += len(name) + len(node.target); t.nameBytes > maxNameBytes {
		return fmt.Errorf("too many entries: their names exceed %d MiB", maxNameBytes>>20)
	}
	node.names++ // first, since what it replaces may hold its only other name
	if old, ok := parent.children[name]; ok {
		t.release(old.node)
	}
	t.claim(parent, name, node)
	return nil
}

func (t *tree) hardLink(dir, name, target string) error {
	node, err := t.find(target)
	if err == nil && node.is(unix.S_IFDIR) {
		err = errors.New("it is a folder")
	}
	if err != nil {
		return fmt.Errorf("hard link to %.200q: %w", target, err)
	}
	return t.put(dir, name, node)
}

// find returns what a path names, without following a symlink at its end.
func (t *tree) find(path string) (*inode, error) {
	dir, name, err := split(path)
	if err != nil {
		return nil, err
	}
	parent, err := t.folder(dir, false)
	if err != nil {
		return nil, err
	}
	return t.step(parent, name, false)
}

// release drops one of node's names. When the last one goes, a folder's entries are released, and a file's data is due to be erased.
func (t *tree) release(node *inode) {
	if node.names--; node.names > 0 {
		return
	}
	for _, child := range node.children {
		t.release(child.node)
	}
	if node.block != 0 {
		t.orphans = append(t.orphans, node)
	}
}

// whiteOut removes what lower layers put at name. What this layer put there stays, in any order.
func (t *tree) whiteOut(dir, name string) error {
	if name == "" || name == "." || name == ".." {
		return errors.New("the whiteout names no entry of its folder")
	}
	parent, err := t.folder(dir, false)
	if err != nil {
		return ignoreMissing(err)
	}
	t.removeLower(parent, name)
	return nil
}

// makeOpaque removes all that lower layers put in dir.
func (t *tree) makeOpaque(dir string) error {
	folder, err := t.folder(dir, false)
	if err != nil {
		return ignoreMissing(err)
	}
	t.purge(folder)
	return nil
}

func ignoreMissing(err error) error {
	if errors.Is(err, errMissing) || errors.Is(err, errNotFolder) {
		return nil
	}
	return err
}

func (t *tree) removeLower(parent *inode, name string) {
	child, ok := parent.children[name]
	switch {
	case !ok:
	case child.layer < t.layer:
		delete(parent.children, name)
		t.release(child.node)
	default:
		t.purge(child.node)
	}
}

func (t *tree) purge(folder *inode) {
	if folder.purged == t.layer {
		return // once a layer is enough, and keeps repeated markers from taking quadratic time
	}
	folder.purged = t.layer
	for name := range folder.children {
		t.removeLower(folder, name)
	}
}
