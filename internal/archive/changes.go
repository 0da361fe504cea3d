package archive

import (
	"archive/tar"
	"io/fs"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// AddChanges stores what has changed in an overlay, and reads nothing else of it. upper is its upper folder, and merged is where it is mounted.
// Skip sees the paths in merged.
//
// What was deleted is stored as overlayfs stores it: see IsDeletion. A folder that was replaced or moved here is stored as
// the deletion of its name, followed by all that it holds.
func (p *Packer) AddChanges(upper, merged string) error {
	return filepath.WalkDir(upper, func(changed string, entry fs.DirEntry, err error) error {
		if err != nil || changed == upper {
			return ignoreVanished(err)
		}
		name, _ := filepath.Rel(upper, changed)
		file := filepath.Join(merged, name)
		replaced := entry.IsDir() && replacesLower(changed)
		if replaced || isWhiteout(entry) {
			if err := p.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeChar, Name: name}); err != nil || !replaced {
				return err
			}
			if err := p.addTree(file, name); err != nil {
				return err
			}
			return fs.SkipDir
		}
		return p.addUnlessSkipped(file, name, entry)
	})
}

const withheldRecord = "HUTCH.withheld"

// Withhold notes that something is at name, without storing it.
func (p *Packer) Withhold(name string) error {
	return p.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name, PAXRecords: map[string]string{withheldRecord: "1"}})
}

// IsWithheld reports whether an entry is such a note.
func IsWithheld(header *tar.Header) bool { return header.PAXRecords[withheldRecord] != "" }

// IsDeletion reports whether an entry of AddChanges removes its name, and all below it, from the lower layer.
func IsDeletion(header *tar.Header) bool {
	return header.Typeflag == tar.TypeChar && header.Devmajor == 0 && header.Devminor == 0
}

func isWhiteout(entry fs.DirEntry) bool {
	if entry.Type()&fs.ModeCharDevice == 0 {
		return false
	}
	info, err := entry.Info()
	return err == nil && info.Sys().(*syscall.Stat_t).Rdev == 0
}

// replacesLower reports whether a folder of the upper layer hides the lower one of its name.
func replacesLower(dir string) bool {
	for _, mark := range []string{"trusted.overlay.opaque", "trusted.overlay.redirect"} {
		if size, err := unix.Lgetxattr(dir, mark, nil); err == nil && size > 0 {
			return true
		}
	}
	return false
}
