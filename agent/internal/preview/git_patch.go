package preview

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/hutch/hutch/agent/internal/preview/internal/gitpack"
	"github.com/hutch/hutch/internal/text"
)

const (
	maxFiles     = 300      // changed files and gaps, for each ref
	maxFolders   = 2000     // looked into, for each ref
	maxOpenNames = 100_000  // in the folders that are open at one time
	maxPath      = 1024     // bytes, which also bounds the depth
	maxFilePatch = 16 << 10 // so that one file does not crowd out the others
)

// comparison is the difference between the files of two commits.
type comparison struct {
	store     *gitpack.Store
	files     []fileChange
	gaps      []string // what could not be compared, and why
	isCut     bool
	folders   int
	openNames int
	// The trees and blobs that each side lacks.
	missingOld, missingNew []gitpack.ID
}

type fileChange struct {
	path          string
	before, after gitpack.TreeEntry
	oldUnknown    bool // its folder's old version is not at hand
}

func compare(store *gitpack.Store, u update) *comparison {
	c := &comparison{store: store}
	if u.base == u.tip {
		return c
	}
	tip, err := store.Commit(u.tip)
	if err != nil {
		c.gaps = append(c.gaps, fmt.Sprintf("the files of %s: %v", short(u.tip), err))
		return c
	}
	base, err := store.Commit(u.base)
	oldUnknown := u.base != "" && err != nil
	if oldUnknown {
		c.gaps = append(c.gaps, fmt.Sprintf("deletions, and the old version of each file, for want of %s: %v", short(u.base), err))
	}
	c.folder("", base.Tree, tip.Tree, oldUnknown)
	return c
}

// folder compares two trees, of which either may be "".
func (c *comparison) folder(path string, oldID, newID gitpack.ID, oldUnknown bool) {
	if oldID == newID {
		return
	}
	c.folders++
	if c.folders > maxFolders || c.openNames > maxOpenNames {
		c.isCut = true
		return
	}
	after, err := c.tree(newID, &c.missingNew)
	if err != nil {
		c.gaps = append(c.gaps, fmt.Sprintf("the folder /%s: %v", brief(path), err))
		return
	}
	before, err := c.tree(oldID, &c.missingOld)
	if err != nil {
		c.gaps = append(c.gaps, fmt.Sprintf("the old version of the folder /%s: %v", brief(path), err))
		oldUnknown = true
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(names)
	c.openNames += len(names)
	defer func() { c.openNames -= len(names) }()
	for _, name := range slices.Compact(names) {
		switch {
		case before[name] == after[name], oldUnknown && !c.store.Pushed(after[name].ID):
		case len(c.files)+len(c.gaps) >= maxFiles || len(path)+len(name) > maxPath:
			c.isCut = true
		default:
			c.entry(fileChange{path + name, before[name], after[name], oldUnknown})
		}
	}
}

func (c *comparison) tree(id gitpack.ID, missing *[]gitpack.ID) (map[string]gitpack.TreeEntry, error) {
	if id == "" {
		return nil, nil
	}
	entries, err := c.store.Tree(id)
	if errors.Is(err, gitpack.ErrMissing) {
		*missing = append(*missing, id)
	}
	return entries, err
}

// entry takes a name that differs. It may be a folder on one side and a file on the other.
func (c *comparison) entry(f fileChange) {
	var oldTree, newTree gitpack.ID
	if f.before.IsTree() {
		oldTree, f.before = f.before.ID, gitpack.TreeEntry{}
	}
	if f.after.IsTree() {
		newTree, f.after = f.after.ID, gitpack.TreeEntry{}
	}
	if f.before != f.after {
		c.files = append(c.files, f)
		if c.lacks(f.before) {
			c.missingOld = append(c.missingOld, f.before.ID)
		}
		if c.lacks(f.after) {
			c.missingNew = append(c.missingNew, f.after.ID)
		}
	}
	c.folder(f.path+"/", oldTree, newTree, f.oldUnknown)
}

func (c *comparison) lacks(file gitpack.TreeEntry) bool {
	return file.ID != "" && !file.IsSubmodule() && !c.store.Has(file.ID)
}

func (f fileChange) summary() string {
	const plainFile = 0o100644
	verb, mode := "change", ""
	switch {
	case f.after.ID == "":
		return "delete " + text.Line(f.path)
	case f.oldUnknown:
		verb = "write "
	case f.before.ID == "":
		verb = "add   "
	}
	if f.after.Mode != cmp.Or(f.before.Mode, plainFile) {
		names := map[uint32]string{plainFile: "plain file", 0o100755: "executable", 0o120000: "symbolic link", 0o160000: "submodule"}
		mode = " (now: " + cmp.Or(names[f.after.Mode], fmt.Sprintf("mode %o", f.after.Mode)) + ")"
	}
	return verb + " " + text.Line(f.path) + mode
}

func (g *gitPreview) showFiles(u update, c *comparison) {
	files := count(len(c.files), "file")
	if c.isCut || len(c.gaps) > 0 {
		files = "At least " + files
	}
	switch u.base {
	case u.tip:
		g.linef("No commits of its own: %s must be on the server already.", short(u.tip))
	case "":
		g.linef("%s, in a history of its own", files)
	default:
		g.linef("%s changed since %s", files, short(u.base))
	}
	for _, file := range c.files {
		g.linef("  %s", file.summary())
	}
	for _, gap := range c.gaps {
		g.linef("[not shown: %s]", gap)
	}
	if c.isCut {
		g.linef("[cut: more files change than are listed]")
	}
}

func (g *gitPreview) showPatch(c *comparison) {
	for i, file := range c.files {
		patch := c.patch(file)
		if more := len(patch) - maxFilePatch; more > 0 && len(c.files) > 1 {
			patch = text.Clip(patch, maxFilePatch) + fmt.Sprintf("\n[cut: %d more bytes of this file's patch]\n", more)
		}
		g.add(patch)
		if g.leftOut > 0 { // diffs are costly, so the rest are only named
			for _, file := range c.files[i+1:] {
				g.linef("%s", file.summary())
			}
			return
		}
	}
}

func (c *comparison) patch(f fileChange) string {
	path := text.Line(f.path)
	if f.before.ID == f.after.ID {
		return ""
	}
	after, err := c.content(f.after)
	if err != nil {
		return fmt.Sprintf("[not shown: the new %s: %v]\n", path, err)
	}
	oldLabel, newLabel := "a/"+path, "b/"+path
	before, err := c.content(f.before)
	switch {
	case err != nil && f.after.ID == "":
		return fmt.Sprintf("[not shown: the deleted %s: %v]\n", path, err)
	case err != nil || f.oldUnknown:
		oldLabel += " [old version not shown; the whole new one follows]"
	case f.before.ID == "":
		oldLabel = "/dev/null"
	case f.after.ID == "":
		newLabel = "/dev/null"
	}
	if oddBytes(before) > len(before)/10 || oddBytes(after) > len(after)/10 {
		return fmt.Sprintf("[not shown: %s is binary, %d bytes before and %d after]\n", path, len(before), len(after))
	}
	return unified(oldLabel, newLabel, string(before), string(after))
}

func (c *comparison) content(file gitpack.TreeEntry) ([]byte, error) {
	switch {
	case file.ID == "":
		return nil, nil
	case file.IsSubmodule():
		return []byte("Subproject commit " + file.ID + "\n"), nil
	}
	return c.store.Blob(file.ID)
}
