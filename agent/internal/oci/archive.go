package oci

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
)

const (
	maxMembers  = 10_000   // a tar with more is no saved image
	maxUnpacked = 64 << 30 // for a compressed archive, which is scanned before the node's limit can apply
	maxCached   = 16 << 20
	maxLinks    = 8
)

// An archive is a bundle in a tar. It is never unpacked to disk, since /tmp is memory on many
// boards: a compressed one is decompressed again up to the member that is wanted.
type archive struct {
	ctx     context.Context
	file    *os.File
	length  int64
	members map[string]member
	cached  int64

	// There is one position, so only one member of a compressed archive can be open at a time.
	compressed bool
	stream     io.Reader
	offset     int64
}

type member struct {
	offset, size int64
	link         string // docker save stores a repeated layer as a link
	content      []byte // small members of a compressed archive
}

func openArchive(ctx context.Context, location string, length int64, arch string) (*Source, error) {
	file, err := os.Open(location)
	if err != nil {
		return nil, err
	}
	a := &archive{ctx: ctx, file: file, length: length, members: map[string]member{}}
	source, err := a.find(arch)
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	source.close = file.Close
	return source, nil
}

func (a *archive) find(arch string) (*Source, error) {
	if err := a.scan(); err != nil {
		return nil, fmt.Errorf("damaged tar, or no tar at all: %w", err)
	}
	if source, err := findSaved(a, arch); source != nil || err != nil {
		return source, err
	}
	for name := range a.members {
		if digestInName(name) != "" && (has(a, "manifest.json") || has(a, "index.json")) {
			return nil, errDamagedSave
		}
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(a.whole()), nil }
	return plainRoot("tar", a.file.Name(), arch, layer{open: open, size: a.length}), nil
}

func (a *archive) whole() *io.SectionReader { return io.NewSectionReader(a.file, 0, a.length) }

// rewind goes back to the first byte of the tar.
func (a *archive) rewind() (err error) {
	a.offset = 0
	a.stream, a.compressed, err = decompress(a.whole())
	return err
}

// Read continues the tar. It has no EOF, which archive/tar would accept in place of the end mark:
// a saved image has its manifest last, and one that was cut would pass for a root file system.
func (a *archive) Read(p []byte) (n int, err error) {
	if err := a.ctx.Err(); err != nil {
		return 0, err
	}
	if a.compressed {
		n, err = a.stream.Read(p)
	} else {
		n, err = a.file.ReadAt(p, a.offset)
	}
	a.offset += int64(n)
	switch {
	case err != io.EOF:
		return n, err
	case n == 0:
		return 0, errNoEndMark
	}
	return n, nil
}

// Seek lets archive/tar skip a member's content. If it fails, archive/tar reads instead.
func (a *archive) Seek(offset int64, whence int) (int64, error) {
	if a.compressed || whence != io.SeekCurrent {
		return 0, errors.ErrUnsupported
	}
	a.offset += offset
	return a.offset, nil
}

// scan lists the members, and stops early at one that only a root file system would have.
func (a *archive) scan() error {
	if err := a.rewind(); err != nil {
		return err
	}
	entries := tar.NewReader(a)
	for range maxMembers {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) || err == nil && belongsToRoot(header) {
			return nil
		}
		if err == nil {
			err = a.record(header, entries)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

var (
	rootFolder = regexp.MustCompile(`^(bin|dev|etc|lib|sbin|usr|var)(/|$)`)
	blobName   = regexp.MustCompile(`[0-9a-f]{64}|\.(tar|gz|tgz|zst)$`)
)

func belongsToRoot(header *tar.Header) bool {
	name := path.Clean(strings.TrimLeft(header.Name, "/"))
	return rootFolder.MatchString(name) || len(name) > 255 || len(header.Linkname) > 255 ||
		header.Size > maxDocument && !blobName.MatchString(name)
}

func (a *archive) record(header *tar.Header, content io.Reader) error {
	name := path.Clean(header.Name)
	m := member{offset: a.offset, size: header.Size}
	switch header.Typeflag {
	case tar.TypeSymlink:
		m.link = path.Join(path.Dir(name), header.Linkname)
	case tar.TypeLink:
		m.link = strings.Clone(path.Clean(header.Linkname))
	case tar.TypeReg:
	default:
		return nil
	}
	if a.compressed && m.size > maxUnpacked-m.offset {
		return fmt.Errorf("it is too large, at more than %d GiB unpacked", maxUnpacked>>30)
	}
	if a.compressed && m.size <= 256<<10 && a.cached+m.size <= maxCached {
		m.content = make([]byte, m.size)
		a.cached += m.size
		if _, err := io.ReadFull(content, m.content); err != nil {
			return err
		}
	}
	a.members[strings.Clone(name)] = m
	return nil
}

func (a *archive) member(name string) (member, error) {
	for range maxLinks {
		clean, err := memberName(name)
		if err != nil {
			return member{}, err
		}
		m, ok := a.members[clean]
		if !ok {
			return member{}, fs.ErrNotExist
		}
		if m.link == "" {
			return m, nil
		}
		name = m.link
	}
	return member{}, errors.New("a loop of links")
}

func (a *archive) size(name string) (int64, error) {
	m, err := a.member(name)
	return m.size, err
}

func (a *archive) open(name string) (io.ReadCloser, error) {
	m, err := a.member(name)
	switch {
	case err != nil:
		return nil, err
	case m.content != nil:
		return io.NopCloser(bytes.NewReader(m.content)), nil
	case !a.compressed:
		return io.NopCloser(io.NewSectionReader(a.file, m.offset, m.size)), nil
	case m.offset < a.offset:
		if err := a.rewind(); err != nil {
			return nil, err
		}
	}
	if _, err := io.CopyN(io.Discard, a, m.offset-a.offset); err != nil {
		return nil, err
	}
	return io.NopCloser(io.LimitReader(a, m.size)), nil
}
