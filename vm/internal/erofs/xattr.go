package erofs

import (
	"archive/tar"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	xattrRecord = "SCHILY.xattr." // and the attribute's name, in a PAX header

	capabilityName = "security.capability"
	accessACLName  = "system.posix_acl_access"
	defaultACLName = "system.posix_acl_default"

	xattrHeaderSize = 12
	xattrUnit       = 4         // entries are padded to it, and the inode counts in it
	maxFileXattrs   = 128 << 10 // half of what the inode can count
)

// xattrCount is how an inode gives the size of its attributes. Their header counts as one unit.
func xattrCount(size int) uint16 {
	if size == 0 {
		return 0
	}
	return uint16((size-xattrHeaderSize)/xattrUnit + 1)
}

func xattrSize(count uint16) int {
	if count == 0 {
		return 0
	}
	return xattrHeaderSize + int(count-1)*xattrUnit
}

// splitXattr returns the number that stands for the start of a name, and the rest of it. The number is 0 for an attribute to leave out.
//
// Only what is listed is kept. Above all, the guest's overlay obeys trusted.overlay.*, with which an image could make one path show
// another's content. An SELinux label is that of the machine which built the image.
func splitXattr(name string, kind uint16) (prefix byte, rest string) {
	space, rest, _ := strings.Cut(name, ".")
	switch {
	case rest == "", strings.HasPrefix(name, "user.overlay."), name == "security.selinux":
	case space == "user" && (kind == unix.S_IFREG || kind == unix.S_IFDIR): // Linux has them on nothing else
		return 1, rest
	case name == accessACLName && kind != unix.S_IFLNK:
		return 2, ""
	case name == defaultACLName && kind == unix.S_IFDIR:
		return 3, ""
	case space == "security":
		return 6, rest
	}
	return 0, ""
}

// encodeXattrs returns a tar entry's extended attributes and ACLs as they follow an inode, or "" if it has none to keep.
func encodeXattrs(header *tar.Header, kind uint16) (string, error) {
	if len(header.PAXRecords) == 0 {
		return "", nil
	}
	values, err := xattrsOf(header.PAXRecords)
	if err != nil {
		return "", err
	}
	b := make([]byte, xattrHeaderSize)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		prefix, rest := splitXattr(name, kind)
		if prefix == 0 {
			continue
		}
		value := values[name]
		if err := checkXattr(name, value); err != nil {
			return "", err
		}
		b = le.AppendUint16(append(b, byte(len(rest)), prefix), uint16(len(value)))
		b = append(append(b, rest...), value...)
		b = append(b, make([]byte, -len(b)&(xattrUnit-1))...)
	}
	switch {
	case len(b) == xattrHeaderSize:
		return "", nil
	case len(b) > maxFileXattrs:
		return "", fmt.Errorf("its extended attributes exceed %d KiB", maxFileXattrs>>10)
	}
	return string(b), nil
}

func xattrsOf(records map[string]string) (map[string]string, error) {
	values := map[string]string{}
	for key, value := range records {
		if name, ok := strings.CutPrefix(key, xattrRecord); ok {
			values[name] = value
		}
	}
	for key, name := range map[string]string{"SCHILY.acl.access": accessACLName, "SCHILY.acl.default": defaultACLName} {
		if values[name] != "" || records[key] == "" {
			continue
		}
		acl, err := parseACL(records[key])
		if err != nil {
			return nil, err
		}
		values[name] = acl
	}
	return values, nil
}

// checkXattr refuses what Linux would not have set. A guest that met it could not use the file, and would not say why.
func checkXattr(name, value string) error {
	valid := len(name) <= maxName && len(value) <= math.MaxUint16 && !strings.Contains(name, "\x00")
	switch name {
	case capabilityName:
		valid = isCapability(value)
	case accessACLName, defaultACLName:
		valid = valid && isACL(value)
	}
	if !valid {
		return fmt.Errorf("its extended attribute %.100q is malformed or too long", name)
	}
	return nil
}

func isCapability(value string) bool {
	revision := map[int]byte{12: 1, 20: 2, 24: 3}[len(value)]
	return revision != 0 && value[3] == revision
}
