package erofs

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

var errForeign = errors.New("it is damaged, or was not written by hutch")

// A base is an earlier result of a Writer, which the layers now go on top of.
type base struct {
	file  io.ReaderAt
	table int64
	files []*inode // those with data
	claim func(bytes int64) error
}

// Extend starts from the files of an image that a Writer made. It must come before any other call.
//
// Only the names are read now. Finish copies the data of the files that are left by then, so what a layer removes takes no room.
// It tells claim of each piece beforehand, and fails if that does.
func (w *Writer) Extend(image io.ReaderAt, claim func(bytes int64) error) error {
	b := &base{file: image, claim: claim}
	super, err := b.read(superblockOffset, superblockSize)
	if err != nil {
		return err
	}
	const incompatibleFeatures = 80
	if le.Uint32(super) != unix.EROFS_SUPER_MAGIC_V1 || super[12] != blockBits || le.Uint32(super[incompatibleFeatures:]) != 0 {
		return errForeign
	}
	b.table, w.base = int64(le.Uint32(super[40:]))*blockSize, b
	l := loader{base: b, tree: &w.tree, linked: map[uint64]*inode{}}
	root, listing, err := l.readInode(uint64(le.Uint16(super[14:])))
	if err != nil {
		return err
	}
	if !root.is(unix.S_IFDIR) {
		return errForeign
	}
	w.root = root
	return l.fill(root, listing, 0)
}

func (b *base) read(offset, size int64) ([]byte, error) {
	data := make([]byte, size)
	return data, b.readInto(data, offset)
}

func (b *base) readInto(data []byte, offset int64) error {
	if len(data) == 0 {
		return nil
	}
	n, err := b.file.ReadAt(data, offset)
	switch {
	case n == len(data):
		return nil
	case errors.Is(err, io.EOF):
		return errForeign
	}
	return err
}

// A loader puts a base's names in a tree, under the same bounds as a layer's.
type loader struct {
	*base
	tree   *tree
	linked map[uint64]*inode // the files with several names, by nid
}

// readInode also returns the content of a folder.
func (l loader) readInode(nid uint64) (node *inode, listing []byte, err error) {
	offset := l.table + int64(uint32(nid))*slotSize
	b, err := l.read(offset, inodeSize)
	if err != nil {
		return nil, nil, err
	}
	format, start := le.Uint16(b), le.Uint32(b[16:])
	node = &inode{size: int64(le.Uint64(b[8:])), attributes: attributes{
		mode: le.Uint16(b[4:]), uid: le.Uint32(b[24:]), gid: le.Uint32(b[28:]), seconds: int64(le.Uint64(b[32:])), nanoseconds: le.Uint32(b[40:]),
	}}
	xattrs, err := l.read(offset+inodeSize, int64(xattrSize(le.Uint16(b[2:]))))
	if err != nil {
		return nil, nil, err
	}
	node.xattrs = string(xattrs)
	if err := l.tree.countXattrs(node); err != nil {
		return nil, nil, err
	}
	wantFormat, content := uint16(formatExtended), int64(start)*blockSize
	if node.inline() {
		wantFormat, content = wantFormat|formatInline, offset+node.headSize()
	}
	if format != wantFormat || uint64(node.size) > largestContent[node.kind()] || direntType[node.kind()] == 0 {
		return nil, nil, errForeign
	}
	switch node.kind() {
	case unix.S_IFDIR:
		node.children = map[string]entry{}
		listing, err = l.read(content, node.size)
		return node, listing, err
	case unix.S_IFLNK:
		var target []byte
		target, err = l.read(content, node.size)
		node.target = string(target)
	case unix.S_IFREG:
		if node.size > 0 {
			node.inBase, l.files = start, append(l.files, node)
		}
	default:
		node.device = start
	}
	if le.Uint32(b[44:]) > 1 {
		l.linked[nid] = node
	}
	return node, nil, err
}

var largestContent = map[uint16]uint64{unix.S_IFREG: 1 << 44, unix.S_IFDIR: 2 * maxNameBytes, unix.S_IFLNK: maxPath}

// fill adds a folder's entries, and all below them.
func (l loader) fill(folder *inode, listing []byte, depth int) error {
	if depth > maxDepth {
		return fmt.Errorf("folders nest deeper than %d", maxDepth)
	}
	for block := range slices.Chunk(listing, blockSize) {
		entries, err := decodeFolderBlock(block)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if err := l.add(folder, entry, depth); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l loader) add(folder *inode, entry storedDirent, depth int) (err error) {
	if entry.name == "." || entry.name == ".." {
		return nil
	}
	if err := l.tree.countEntry(); err != nil {
		return err
	}
	var listing []byte
	node := l.linked[entry.nid]
	if node == nil {
		if node, listing, err = l.readInode(entry.nid); err != nil {
			return err
		}
	}
	if err := l.tree.link(folder, entry.name, node); err != nil || !node.is(unix.S_IFDIR) {
		return err
	}
	return l.fill(node, listing, depth+1)
}

type storedDirent struct {
	name string
	nid  uint64
}

// decodeFolderBlock is the inverse of encodeFolder, for one block.
func decodeFolderBlock(block []byte) ([]storedDirent, error) {
	if len(block) < direntSize {
		return nil, errForeign
	}
	names := int(le.Uint16(block[8:])) // where the records end
	if names > len(block) {
		return nil, errForeign
	}
	entries := make([]storedDirent, names/direntSize)
	end := len(bytes.TrimRight(block, "\x00"))
	for i := range slices.Backward(entries) {
		record := block[i*direntSize:]
		start := int(le.Uint16(record[8:]))
		if start < names || start >= end {
			return nil, errForeign
		}
		entries[i], end = storedDirent{string(block[start:end]), le.Uint64(record)}, start
		if strings.Contains(entries[i].name, "/") {
			return nil, errForeign
		}
	}
	return entries, nil
}

// copyBase appends the data of the base's files that still have a name. Neighbours there are copied as one run.
func (w *Writer) copyBase() error {
	if w.base == nil {
		return nil
	}
	files := slices.DeleteFunc(w.base.files, func(node *inode) bool { return node.names == 0 })
	slices.SortStableFunc(files, func(a, b *inode) int { return cmp.Compare(a.inBase, b.inBase) })
	for len(files) > 0 {
		from, to := int64(files[0].inBase)*blockSize, w.end
		for len(files) > 0 && int64(files[0].inBase)*blockSize == from+w.end-to {
			offset, err := w.allocate(files[0].size)
			if err != nil {
				return err
			}
			files[0].block, files = uint32(offset/blockSize), files[1:]
		}
		if err := w.copyRun(from, to, w.end-to); err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) copyRun(from, to, size int64) error {
	for done := int64(0); done < size; done += int64(len(w.buffer)) {
		piece := w.buffer[:min(size-done, int64(len(w.buffer)))]
		if err := w.base.claim(int64(len(piece))); err != nil {
			return err
		}
		if err := w.base.readInto(piece, from+done); err != nil {
			return err
		}
		if _, err := w.file.WriteAt(piece, to+done); err != nil {
			return err
		}
	}
	return nil
}
