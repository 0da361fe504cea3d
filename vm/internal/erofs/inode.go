package erofs

import (
	"archive/tar"
	"fmt"
	"math"
	"strings"

	"golang.org/x/sys/unix"
)

// An inode is a file of any kind. Hard links share one.
type inode struct {
	attributes
	size     int64
	block    uint32 // where the content starts, unless it is inline
	inBase   uint32 // where it starts in the base, until it has been copied from there
	device   uint32
	names    uint32 // how many entries lead here
	nid      uint32 // its place in the inode table; 0 until Finish
	purged   uint32 // the last layer that removed this folder's lower entries
	target   string
	children map[string]entry
}

type attributes struct {
	seconds     int64
	nanoseconds uint32
	uid, gid    uint32
	mode        uint16
	xattrs      string // as they are stored after the inode
}

func (n *inode) kind() uint16        { return n.mode & unix.S_IFMT }
func (n *inode) is(kind uint16) bool { return n.kind() == kind }

// newFolder makes a folder that a path implies but no entry describes.
func newFolder() *inode {
	return &inode{attributes: attributes{mode: unix.S_IFDIR | 0o755}, children: map[string]entry{}}
}

var kindOfTarType = map[byte]uint16{
	tar.TypeReg:       unix.S_IFREG,
	tar.TypeCont:      unix.S_IFREG,
	tar.TypeGNUSparse: unix.S_IFREG,
	tar.TypeDir:       unix.S_IFDIR,
	tar.TypeSymlink:   unix.S_IFLNK,
	tar.TypeChar:      unix.S_IFCHR,
	tar.TypeBlock:     unix.S_IFBLK,
	tar.TypeFifo:      unix.S_IFIFO,
}

func newInode(header *tar.Header) (*inode, error) {
	kind, ok := kindOfTarType[header.Typeflag]
	if !ok {
		return nil, fmt.Errorf("unknown tar entry type %q", header.Typeflag)
	}
	if uint64(header.Uid) > math.MaxUint32 || uint64(header.Gid) > math.MaxUint32 {
		return nil, fmt.Errorf("owner %d:%d is out of range", header.Uid, header.Gid)
	}
	node := &inode{attributes: attributes{
		seconds:     header.ModTime.Unix(),
		nanoseconds: uint32(header.ModTime.Nanosecond()),
		uid:         uint32(header.Uid),
		gid:         uint32(header.Gid),
		mode:        kind | uint16(header.Mode&0o7777),
	}}
	var err error
	if node.xattrs, err = encodeXattrs(header, kind); err != nil {
		return nil, err
	}
	switch kind {
	case unix.S_IFREG:
		node.size = header.Size
	case unix.S_IFDIR:
		node.children = map[string]entry{}
	case unix.S_IFLNK:
		if header.Linkname == "" || len(header.Linkname) > maxPath {
			return nil, fmt.Errorf("a symlink's target must have 1 to %d bytes", maxPath)
		}
		node.mode = kind | 0o777
		node.target = strings.Clone(header.Linkname) // or it would pin the whole PAX header
		node.size = int64(len(node.target))
	case unix.S_IFCHR, unix.S_IFBLK:
		if uint64(header.Devmajor) >= 1<<12 || uint64(header.Devminor) >= 1<<20 {
			return nil, fmt.Errorf("device %d:%d is out of range", header.Devmajor, header.Devminor)
		}
		node.device = uint32(unix.Mkdev(uint32(header.Devmajor), uint32(header.Devminor)))
	}
	return node, nil
}
