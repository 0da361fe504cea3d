package changes

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/hutch/hutch/internal/archive"
	"github.com/hutch/hutch/internal/gitguard"
)

// Dropped is told of a change that is left out.
type Dropped = func(name, why string)

// Change is how one path differs between two times.
type Change struct {
	Name     string
	old, new version
	oldID    ID
	newID    ID
}

// Comparison is two states of one workspace.
type Comparison struct {
	// Workspace is the tar that went into the task.
	Workspace *io.SectionReader
	// From and To are tars of changes to it. Nil stands for none.
	From, To *io.SectionReader
	// Except names what is at the top of the workspace but is no part of the project.
	Except []string
	// Applied is what an earlier Apply has written. A path that is to hold something else counts as changed.
	Applied map[string]ID
}

// Changes lists what differs, by name. The tars must stay open while the list is in use.
// It leaves out git's own files, and links that lead out of the folder.
func (c Comparison) Changes(ctx context.Context, dropped Dropped) (changes []Change, _ error) {
	from, fromErr := readLayer(c.From, func(string, string) {})
	to, toErr := readLayer(c.To, dropped)
	if err := cmp.Or(fromErr, toErr); err != nil {
		return nil, err
	}
	originals, err := c.originals(from, to)
	if err != nil {
		return nil, err
	}
	var guard gitguard.Stream
	for _, name := range slices.Sorted(maps.Keys(originals)) {
		if parts := strings.Split(name, "/"); slices.Contains(c.Except, parts[0]) || slices.Contains(parts, ".git") || to.ignores(name) {
			continue
		}
		change := Change{Name: name, old: from.at(name, originals[name]), new: to.at(name, originals[name])}
		var oldErr, newErr error
		change.oldID, oldErr = change.old.id()
		change.newID, newErr = change.new.id()
		if err := cmp.Or(oldErr, newErr, context.Cause(ctx)); err != nil {
			return nil, err
		}
		if change.oldID == change.newID && cmp.Or(c.Applied[name], change.newID) == change.newID {
			continue
		}
		if why := change.objection(&guard); why != "" {
			dropped(name, why)
			continue
		}
		changes = append(changes, change)
	}
	return changes, nil
}

// originals returns each path that may have changed, with what the workspace had there.
func (c Comparison) originals(from, to layer) (map[string]version, error) {
	originals := map[string]version{}
	for name := range c.Applied {
		originals[name] = version{}
	}
	for _, l := range []layer{from, to} {
		for name := range l.files {
			originals[name] = version{}
		}
	}
	return originals, scan(c.Workspace, func(header *tar.Header, v version) error {
		if name := path.Clean(header.Name); v.mode != absent && (from.hides(name) || to.hides(name) || c.Applied[name] != "") {
			originals[strings.Clone(name)] = v
		}
		return nil
	})
}

func (c Change) objection(guard *gitguard.Stream) string {
	if c.new.mode == absent {
		guard = new(gitguard.Stream) // it is judged alone, since a link may have taken its folder's place
	}
	header := c.new.header(c.Name)
	return cmp.Or(whyUnsafe(header), guard.Objection(header, bufio.NewReaderSize(c.new.open(), 64)))
}

func whyUnsafe(header *tar.Header) string {
	if archive.IsDeletion(header) {
		return archive.WhyUnsafePath(header)
	}
	return archive.WhyUnsafe(header)
}
