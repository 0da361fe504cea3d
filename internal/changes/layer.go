package changes

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"iter"
	"path"
	"strings"

	"github.com/hutch/hutch/internal/archive"
)

// These bound the memory that a guest's changes take.
const (
	maxEntries   = 200_000
	maxNameBytes = 16 << 20
)

var errTooMany = fmt.Errorf("more than %d files have changed (name what is not wanted in .gitignore)", maxEntries)

// layer is a guest's changes to its workspace, as archive.Packer.AddChanges writes them.
type layer struct {
	files   map[string]version
	deleted map[string]bool // with all that was below
	folders map[string]bool // those that lead to files
	ignored map[string]bool // the task has something there, which it does not show
}

// readLayer takes a nil tar for no changes.
func readLayer(packed *io.SectionReader, dropped Dropped) (layer, error) {
	l := layer{map[string]version{}, map[string]bool{}, map[string]bool{}, map[string]bool{}}
	nameBytes := 0
	err := scan(packed, func(header *tar.Header, v version) error {
		name := strings.Clone(path.Clean(header.Name)) // or it would pin the whole PAX header
		switch why := archive.WhyUnsafePath(header); {
		case why != "":
			dropped(name, why)
		case name == ".":
		case archive.IsWithheld(header):
			l.ignored[name] = true
		case header.Typeflag == tar.TypeDir:
		case v.mode == absent: // a deletion, or what git cannot hold
			l.deleted[name] = true
		default:
			l.files[name] = v
			for dir := range foldersAbove(name) {
				l.folders[dir] = true
			}
		}
		nameBytes += len(header.Name) + len(header.Linkname)
		if len(l.files)+len(l.deleted)+len(l.folders)+len(l.ignored) > maxEntries || nameBytes > maxNameBytes {
			return errTooMany
		}
		return nil
	})
	for name := range l.files {
		if anyAbove(name, l.hasFile) { // no file system holds that
			dropped(name, "it is below a file or a link")
			delete(l.files, name)
		}
	}
	return l, err
}

func (l layer) hasFile(name string) bool { return l.files[name].mode != absent }

func (l layer) ignores(name string) bool {
	return l.ignored[name] || anyAbove(name, func(dir string) bool { return l.ignored[dir] })
}

// hides reports whether the layer takes the place of what the workspace had at name.
func (l layer) hides(name string) bool {
	covers := func(name string) bool { return l.deleted[name] || l.hasFile(name) }
	return covers(name) || l.folders[name] || anyAbove(name, covers)
}

// at returns what the task has at name, where the workspace had original.
func (l layer) at(name string, original version) version {
	if l.hides(name) {
		return l.files[name]
	}
	return original
}

// scan visits each entry of a tar, and reads no content. What is neither a file nor a link has no version.
func scan(packed *io.SectionReader, visit func(*tar.Header, version) error) error {
	if packed == nil {
		return nil
	}
	packed = io.NewSectionReader(packed, 0, packed.Size())
	for in, claimed := tar.NewReader(packed), int64(0); ; {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("read the workspace's tar: %w", err)
		}
		var v version
		switch header.Typeflag {
		case tar.TypeSymlink:
			v = linkTo(strings.Clone(header.Linkname))
		case tar.TypeReg:
			offset, _ := packed.Seek(0, io.SeekCurrent)
			if header.Size > packed.Size()-max(offset, claimed) { // a sparse file claims more than it stores
				return fmt.Errorf("read the workspace's tar: %.200q is larger than the tar", header.Name)
			}
			v, claimed = version{fileMode(header.Mode), io.NewSectionReader(packed, offset, header.Size)}, claimed+header.Size
		}
		if err := visit(header, v); err != nil {
			return err
		}
	}
}

// foldersAbove yields the folders that lead to a clean, relative name, from the top down.
func foldersAbove(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := range len(name) {
			if name[i] == '/' && !yield(name[:i]) {
				return
			}
		}
	}
}

func anyAbove(name string, test func(dir string) bool) bool {
	for dir := range foldersAbove(name) {
		if test(dir) {
			return true
		}
	}
	return false
}
