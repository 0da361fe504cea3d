// Package erofs flattens tar layers into one uncompressed EROFS file system.
//
// File data is appended as it streams past, and only the tree of names is held in memory, to be
// written at the end. The same layers always give the same bytes.
package erofs

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// ErrTooLarge means that the file would grow past the limit given to NewWriter.
var ErrTooLarge = errors.New("image is too large")

const (
	whiteoutPrefix = ".wh."
	opaqueMarker   = ".wh..wh..opq"
)

// Writer builds one file system. After an error it is of no further use.
type Writer struct {
	file   *os.File
	limit  int64
	end    int64 // the first unused byte, always at the start of a block
	buffer []byte
	base   *base // nil unless Extend was called
	tree
}

// NewWriter writes at most limit bytes to file, which must be empty.
func NewWriter(file *os.File, limit int64) *Writer {
	return &Writer{
		file:   file,
		limit:  min(limit, math.MaxUint32*blockSize) &^ (blockSize - 1),
		end:    blockSize, // the superblock comes first
		buffer: make([]byte, 256<<10),
		tree:   tree{root: newFolder()},
	}
}

// NextLayer makes everything added so far a lower layer, which whiteouts can remove.
func (w *Writer) NextLayer() { w.layer++ }

// Add applies one tar entry. A regular file's content is read from data.
func (w *Writer) Add(header *tar.Header, data io.Reader) error { return w.add(header, data, true) }

// AddChange is Add for a tar that is no OCI layer, such as an overlay's changes.
// Only a character device 0:0 deletes there, so ".wh.notes" is a name like any other.
func (w *Writer) AddChange(header *tar.Header, data io.Reader) error {
	return w.add(header, data, false)
}

func (w *Writer) add(header *tar.Header, data io.Reader, namesDelete bool) error {
	if err := w.countEntry(); err != nil {
		return err
	}
	if header.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	dir, name, err := split(header.Name)
	if err != nil {
		return err
	}
	switch {
	case namesDelete && name == opaqueMarker:
		err = w.makeOpaque(dir)
	case namesDelete && strings.HasPrefix(name, whiteoutPrefix):
		err = w.whiteOut(dir, strings.TrimPrefix(name, whiteoutPrefix))
	case header.Typeflag == tar.TypeChar && header.Devmajor == 0 && header.Devminor == 0:
		err = w.whiteOut(dir, name) // overlayfs would take it for one anyway
	case header.Typeflag == tar.TypeLink:
		err = w.hardLink(dir, name, header.Linkname)
	default:
		err = w.create(dir, name, header, data)
	}
	if err != nil {
		return err
	}
	return w.erase()
}

// MakeFolder makes a folder and its parents, where they are missing. Whatever else is in the way stays as it is.
func (w *Writer) MakeFolder(name string) error {
	dir, last, err := split(path.Join("/", name))
	if err == nil {
		_, err = w.folder(dir+last, true)
	}
	return ignoreMissing(err)
}

// split cleans a path from a tar, and returns its folder and its last name, which is "." for the root.
func split(name string) (dir, base string, err error) {
	if len(name) > maxPath {
		return "", "", fmt.Errorf("the path is longer than %d bytes", maxPath)
	}
	name = path.Clean(strings.TrimLeft(name, "/"))
	if name == ".." || strings.HasPrefix(name, "../") {
		return "", "", errors.New("the path climbs out of the image")
	}
	dir, base = path.Split(name)
	return dir, base, nil
}

func (w *Writer) create(dir, name string, header *tar.Header, data io.Reader) error {
	node, err := newInode(header)
	if err != nil {
		return err
	}
	if err := w.countXattrs(node); err != nil {
		return err
	}
	if err := w.put(dir, name, node); err != nil {
		return err
	}
	if node.is(unix.S_IFREG) && node.size > 0 {
		return w.appendData(node, data)
	}
	return nil
}

// allocate sets aside whole blocks for size bytes and returns their offset.
func (w *Writer) allocate(size int64) (int64, error) {
	if size > w.limit-w.end {
		return 0, ErrTooLarge
	}
	offset := w.end
	w.end += roundUp(size, blockSize)
	return offset, nil
}

func (w *Writer) appendData(node *inode, data io.Reader) error {
	offset, err := w.allocate(node.size)
	if err != nil {
		return err
	}
	node.block = uint32(offset / blockSize)
	n, err := io.CopyBuffer(io.NewOffsetWriter(w.file, offset), io.LimitReader(data, node.size), w.buffer)
	if err == nil && n < node.size {
		return io.ErrUnexpectedEOF
	}
	return err
}

// erase zeroes the data of files that lost their last name. That frees the space, and keeps what a
// later layer deleted from a guest that reads its raw disk.
func (w *Writer) erase() error {
	for _, node := range w.orphans {
		offset, size := int64(node.block)*blockSize, roundUp(node.size, blockSize)
		if unix.Fallocate(int(w.file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, size) == nil {
			continue
		}
		if err := w.writeZeros(offset, size); err != nil { // not every file system has holes
			return err
		}
	}
	w.orphans = nil
	return nil
}

func (w *Writer) writeZeros(offset, size int64) error {
	clear(w.buffer)
	for size > 0 {
		n, err := w.file.WriteAt(w.buffer[:min(size, int64(len(w.buffer)))], offset)
		if err != nil {
			return err
		}
		offset, size = offset+int64(n), size-int64(n)
	}
	return nil
}

func roundUp(n, unit int64) int64 { return (n + unit - 1) / unit * unit }
