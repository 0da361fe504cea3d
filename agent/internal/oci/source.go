// Package oci brings container images to a node.
//
// The CLI, which has the caller's files and credentials, finds an image with Open or Pull and calls
// Send. The node, which takes only bytes, calls Receive.
package oci

import (
	"context"
	"io"
	"strings"

	"github.com/hutch/hutch/vm/image"
)

// Source is an image that has been found, but whose layers are yet to be read. The context that it
// was found with also governs Send.
type Source struct {
	// Meta has Source, Arch, Config and Folders, and after Pull the reference as its Name.
	Meta image.Image

	ctx    context.Context
	layers []layer
	close  func() error
}

// A layer is a tar, compressed or not. Each kind of source knows only some of the checks.
type layer struct {
	open   func() (io.ReadCloser, error)
	size   int64  // as stored, or 0
	digest digest // of the bytes as stored, or ""
	diffID digest // of the tar, or ""
}

// Close releases the source's files and connections.
func (s *Source) Close() error {
	if s.close == nil {
		return nil
	}
	return s.close()
}

// IsReference reports whether name looks like an OCI reference rather than a plain image name.
func IsReference(name string) bool { return strings.ContainsAny(name, "/:@") }
