// Package changes works out what a task has changed in its workspace, shows that as a patch, and writes it back to a folder.
// All that a guest says of its changes is taken as hostile.
package changes

import (
	"archive/tar"
	"crypto/sha1"
	"fmt"
	"io"
	"strings"
)

// mode is all that git keeps of a file's kind and permissions.
type mode string

const (
	absent     mode = ""
	plain      mode = "100644"
	executable mode = "100755"
	link       mode = "120000"
)

func fileMode(permissions int64) mode {
	if permissions&0o100 != 0 {
		return executable
	}
	return plain
}

// version is what a path holds at one time. Its zero value is no file.
type version struct {
	mode    mode
	content *io.SectionReader // of a link, its target
}

func linkTo(target string) version {
	return version{link, io.NewSectionReader(strings.NewReader(target), 0, int64(len(target)))}
}

func (v version) size() int64 {
	if v.mode == absent {
		return 0
	}
	return v.content.Size()
}

// open reads the content from its start.
func (v version) open() io.Reader {
	if v.mode == absent {
		return strings.NewReader("")
	}
	return io.NewSectionReader(v.content, 0, v.content.Size())
}

// header describes the version as an entry of a tar. No file is a deletion, as in archive.IsDeletion.
func (v version) header(name string) *tar.Header {
	switch v.mode {
	case absent:
		return &tar.Header{Typeflag: tar.TypeChar, Name: name}
	case link:
		target, _ := io.ReadAll(v.open()) // it is in memory
		return &tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: string(target)}
	case executable:
		return &tar.Header{Typeflag: tar.TypeReg, Name: name, Size: v.size(), Mode: 0o755}
	}
	return &tar.Header{Typeflag: tar.TypeReg, Name: name, Size: v.size(), Mode: 0o644}
}

// ID tells one version of a path from another. It is git's mode and object name, with a space between, or None.
type ID string

// None is the ID of a path that holds no file.
const None ID = "none"

func identify(m mode, size int64, content io.Reader) (ID, error) {
	if m == absent {
		return None, nil
	}
	hash := sha1.New()
	fmt.Fprintf(hash, "blob %d\x00", size)
	_, err := io.Copy(hash, content)
	return ID(fmt.Sprintf("%s %x", m, hash.Sum(nil))), err
}

func (v version) id() (ID, error) { return identify(v.mode, v.size(), v.open()) }

// object is git's name for the content.
func (id ID) object() string {
	if _, name, ok := strings.Cut(string(id), " "); ok {
		return name
	}
	return strings.Repeat("0", 2*sha1.Size)
}
