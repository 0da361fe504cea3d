package erofs

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// The on-disk format, with no feature that a superblock must announce. All numbers are little-endian.
const (
	blockBits = 12
	blockSize = 1 << blockBits

	superblockOffset = 1024
	superblockSize   = 128

	slotSize   = 32 // a nid counts slots from the start of the inode table
	inodeSize  = 64 // the extended form, which has a time and 32-bit owners
	direntSize = 12

	formatExtended = 1
	formatInline   = 2 << 1 // the content follows the inode, within its block
)

var le = binary.LittleEndian

var direntType = map[uint16]byte{
	unix.S_IFREG: 1, unix.S_IFDIR: 2, unix.S_IFCHR: 3, unix.S_IFBLK: 4, unix.S_IFIFO: 5, unix.S_IFLNK: 7,
}

func encodeSuperblock(root *inode, inodes int, table, size int64) []byte {
	b := make([]byte, superblockSize)
	le.PutUint32(b[0:], unix.EROFS_SUPER_MAGIC_V1)
	b[12] = blockBits
	le.PutUint16(b[14:], uint16(root.nid))
	le.PutUint64(b[16:], uint64(inodes))
	le.PutUint32(b[36:], uint32(size/blockSize))
	le.PutUint32(b[40:], uint32(table/blockSize))
	return b
}

// inline reports whether the content is kept beside the inode, which saves a block and a read.
// A regular file's never is: its data was written long before.
func (n *inode) inline() bool {
	return (n.is(unix.S_IFDIR) || n.is(unix.S_IFLNK)) && n.headSize()+n.size <= blockSize
}

// headSize is the room that the inode takes with its extended attributes.
func (n *inode) headSize() int64 { return int64(inodeSize + len(n.xattrs)) }

func (n *inode) encode() []byte {
	format := uint16(formatExtended)
	if n.inline() {
		format |= formatInline
	}
	b := make([]byte, inodeSize)
	le.PutUint16(b[0:], format)
	le.PutUint16(b[2:], xattrCount(len(n.xattrs)))
	le.PutUint16(b[4:], n.mode)
	le.PutUint64(b[8:], uint64(n.size))
	le.PutUint32(b[16:], n.block|n.device) // one field, and no inode has both
	le.PutUint32(b[20:], n.nid)
	le.PutUint32(b[24:], n.uid)
	le.PutUint32(b[28:], n.gid)
	le.PutUint64(b[32:], uint64(n.seconds))
	le.PutUint32(b[40:], n.nanoseconds)
	le.PutUint32(b[44:], n.links())
	return append(b, n.xattrs...)
}

func (n *inode) links() uint32 {
	if !n.is(unix.S_IFDIR) {
		return n.names
	}
	links := uint32(2)
	for _, child := range n.children {
		if child.node.is(unix.S_IFDIR) {
			links++
		}
	}
	return links
}

type dirent struct {
	name string
	node *inode
}

// encodeFolder packs sorted entries into blocks, each with its records first and their names after.
func encodeFolder(entries []dirent) []byte {
	var b []byte
	for len(entries) > 0 {
		b = append(b, make([]byte, -len(b)&(blockSize-1))...)
		count := fitInBlock(entries)
		nameOffset := count * direntSize
		for _, entry := range entries[:count] {
			b = le.AppendUint64(b, uint64(entry.node.nid))
			b = le.AppendUint16(b, uint16(nameOffset))
			b = append(b, direntType[entry.node.kind()], 0)
			nameOffset += len(entry.name)
		}
		for _, entry := range entries[:count] {
			b = append(b, entry.name...)
		}
		entries = entries[count:]
	}
	return b
}

func fitInBlock(entries []dirent) int {
	used := 0
	for i, entry := range entries {
		if used += direntSize + len(entry.name); used > blockSize {
			return i
		}
	}
	return len(entries)
}
