package oci

import (
	"archive/tar"
	"encoding/binary"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	archives "github.com/hutch/hutch/internal/archive"
)

// A folder is a bundle on disk, or else a root file system.
type folder string

func openFolder(dir, arch string) (*Source, error) {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return nil, err
	}
	if source, err := findSaved(folder(dir), arch); source != nil || err != nil {
		return source, err
	}
	return plainRoot("folder", dir, arch, layer{open: folder(dir).pack}), nil
}

func (f folder) size(name string) (int64, error) {
	name, err := memberName(name)
	if err != nil {
		return 0, err
	}
	info, err := os.Stat(filepath.Join(string(f), name))
	if err != nil {
		return 0, err
	}
	if !info.Mode().IsRegular() {
		return 0, fs.ErrNotExist
	}
	return info.Size(), nil
}

func (f folder) open(name string) (io.ReadCloser, error) {
	if _, err := f.size(name); err != nil { // opening a FIFO would block
		return nil, err
	}
	return os.OpenInRoot(string(f), name)
}

// pack streams the folder as a tar. Closing the reader stops it.
func (f folder) pack() (io.ReadCloser, error) {
	r, w := io.Pipe()
	go func() {
		packer := archives.NewPacker(w)
		packer.HardLinks, packer.Attributes = true, true
		packer.Edit = func(header *tar.Header) { giveToRoot(header, os.Getuid(), os.Getgid()) }
		err := packer.Add(string(f), ".")
		if err == nil {
			err = packer.Close()
		}
		w.CloseWithError(err)
	}()
	return r, nil
}

// giveToRoot puts root in the place of a user. Whoever builds a root without being root means their files to be root's.
func giveToRoot(header *tar.Header, uid, gid int) {
	if header.Uid == uid {
		header.Uid = 0
	}
	if header.Gid == gid {
		header.Gid = 0
	}
	// A capability that was set in a user namespace has revision 3, which ends with the id of that namespace's root and holds only there.
	const record, revisionAt, idAt = "SCHILY.xattr.security.capability", 3, 20
	if value := []byte(header.PAXRecords[record]); len(value) == idAt+4 && binary.LittleEndian.Uint32(value[idAt:]) == uint32(uid) {
		value[revisionAt] = 2
		header.PAXRecords[record] = string(value[:idAt])
	}
}
