// Package image keeps the root file systems that tasks boot from, each one a read-only EROFS file.
package image

import (
	"errors"
	"fmt"
	"regexp"
)

// ErrNotFound means that no image has the name.
var ErrNotFound = errors.New("no such image")

// Config is how an image asks to be run. The fields mean what they do in an OCI image.
type Config struct {
	Env        []string `json:"env,omitempty"`
	Entrypoint []string `json:"entrypoint,omitempty"`
	Cmd        []string `json:"cmd,omitempty"`
	User       string   `json:"user,omitempty"`
	WorkingDir string   `json:"working_dir,omitempty"`
}

// Image describes one image in a Store.
type Image struct {
	Name    string `json:"name"`     // a plain name or an OCI reference
	Digest  string `json:"digest"`   // "sha256:" and the hash of the EROFS file
	Source  string `json:"source"`   // the OCI manifest's digest or another origin, for the audit log
	Arch    string `json:"arch"`     // as GOARCH spells it
	Size    int64  `json:"size"`     // of the EROFS file, in bytes
	BuiltIn bool   `json:"built_in"` // installed with hutch
	Config  Config `json:"config"`
	Path    string `json:"-"`                 // the EROFS file, which lasts as long as some name leads to it
	Inode   uint64 `json:"-"`                 // of that file, which differs after a repair
	Problem string `json:"problem,omitempty"` // why it cannot be used; set by Inspect

	// Folders is for Import, which makes those that no layer has. A container runtime would mount the image's volumes there.
	Folders []string `json:"-"`
}

const maxName = 512

var namePattern = regexp.MustCompile(`^[A-Za-z0-9[][A-Za-z0-9._:/@[\]-]*$`)

// CheckName refuses a name that an image cannot have.
func CheckName(name string) error {
	if len(name) > maxName || !namePattern.MatchString(name) {
		return fmt.Errorf("bad image name %.100q: start with a letter or digit, then use up to %d of those and . _ - / : @", name, maxName)
	}
	return nil
}
