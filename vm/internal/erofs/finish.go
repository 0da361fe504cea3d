package erofs

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// placedInode is an inode that has its nid, with the folder in which it was first met.
type placedInode struct {
	*inode
	parent *inode
}

// Finish writes the folders, the inode table and the superblock, and returns the size of the file.
func (w *Writer) Finish() (int64, error) {
	if err := w.copyBase(); err != nil {
		return 0, err
	}
	inodes, tableSize := layOut(w.root)
	table, err := w.allocate(tableSize)
	if err != nil {
		return 0, err
	}
	for _, node := range inodes {
		if err := w.writeInode(node, table); err != nil {
			return 0, err
		}
	}
	if _, err := w.file.WriteAt(encodeSuperblock(w.root, len(inodes), table, w.end), superblockOffset); err != nil {
		return 0, err
	}
	return w.end, w.file.Truncate(w.end)
}

// layOut gives each inode its nid. It goes breadth first, so that the root's nid fits the
// superblock's 16 bits and the entries of one folder share blocks.
func layOut(root *inode) (inodes []placedInode, tableSize int64) {
	tableSize = inodeSize // a nid is also an inode number, and readdir skips number 0
	place := func(node placedInode) {
		if node.is(unix.S_IFDIR) {
			node.size = int64(len(node.content()))
		}
		size := node.headSize()
		if node.inline() {
			size += node.size
		}
		if tableSize%blockSize+size > blockSize {
			tableSize = roundUp(tableSize, blockSize)
		}
		node.nid = uint32(tableSize / slotSize)
		tableSize += roundUp(size, slotSize)
		inodes = append(inodes, node)
	}
	place(placedInode{root, root})
	for i := 0; i < len(inodes); i++ {
		for _, child := range inodes[i].listing() {
			if child.node.nid == 0 {
				place(placedInode{child.node, inodes[i].inode})
			}
		}
	}
	return inodes, tableSize
}

// listing returns a folder's entries in the byte order that the kernel's binary search needs.
func (p placedInode) listing() []dirent {
	if !p.is(unix.S_IFDIR) {
		return nil
	}
	entries := make([]dirent, 0, len(p.children)+2)
	entries = append(entries, dirent{".", p.inode}, dirent{"..", p.parent})
	for name, child := range p.children {
		entries = append(entries, dirent{name, child.node})
	}
	slices.SortFunc(entries, func(a, b dirent) int { return strings.Compare(a.name, b.name) })
	return entries
}

// content returns the bytes of a folder or a symlink, and none for other kinds.
func (p placedInode) content() []byte {
	if p.is(unix.S_IFDIR) {
		return encodeFolder(p.listing())
	}
	return []byte(p.target)
}

func (w *Writer) writeInode(node placedInode, table int64) error {
	content := node.content()
	if len(content) > 0 && !node.inline() {
		offset, err := w.allocate(node.size)
		if err != nil {
			return err
		}
		if _, err := w.file.WriteAt(content, offset); err != nil {
			return err
		}
		node.block, content = uint32(offset/blockSize), nil
	}
	_, err := w.file.WriteAt(append(node.encode(), content...), table+int64(node.nid)*slotSize)
	return err
}
