package gitguard

import (
	"archive/tar"
	"bufio"
	"crypto/sha256"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Stream judges the entries of one tar, wherever that may be unpacked. Its zero value is ready.
//
// Git takes a folder of any name for a repository if it has a HEAD, with objects and refs or with a
// commondir. So of HEAD and those, whichever comes later is left out. A sorted tar has HEAD first.
type Stream struct {
	seen map[key]marks
}

// key is the hash of a path, so that a guest's long names cannot make the map large.
type key [16]byte

type marks uint8

const (
	isLink marks = 1 << iota
	hasHead
	hasStore
)

var (
	storeNames   = []string{"objects", "refs", "commondir"}
	settingNames = []string{"config", "config.worktree", "hooks", "modules", "worktrees"}
	headContent  = regexp.MustCompile(`^(ref:|[0-9a-fA-F]{40})`)
)

func (k key) below(part string) key {
	sum := sha256.Sum256(append(k[:], part...))
	return key(sum[:len(k)])
}

// Objection says why an entry is to be left out, or returns "". It only peeks at the content.
func (s *Stream) Objection(header *tar.Header, content *bufio.Reader) string {
	parts := foldedParts(path.Clean(header.Name))
	link := header.Typeflag == tar.TypeSymlink || header.Typeflag == tar.TypeLink
	if namesGitsOwn(parts) {
		return whyGitsOwn
	}
	if link && namesGitsOwn(foldedParts(header.Linkname)) {
		return whyLink
	}
	if s.seen == nil {
		s.seen = map[key]marks{}
	}
	var folder key
	for i, part := range parts {
		seen := s.seen[folder]
		head := i == len(parts)-1 && part == "head" && isHead(header, content)
		store := slices.Contains(storeNames, part)
		switch {
		case seen&isLink != 0: // tar would follow it, and so give a folder a second name
			return whyBelow
		case head && seen&hasStore != 0, store && seen&hasHead != 0:
			return whyBare
		case seen&hasHead != 0 && slices.Contains(settingNames, part):
			return whyGitsOwn
		case head:
			s.seen[folder] |= hasHead
		case store:
			s.seen[folder] |= hasStore
		}
		folder = folder.below(part)
	}
	if link {
		s.seen[folder] |= isLink
	}
	return ""
}

// isHead reports whether git would take the entry for a HEAD.
func isHead(header *tar.Header, content *bufio.Reader) bool {
	switch header.Typeflag {
	case tar.TypeDir, tar.TypeChar: // the second is also how a deletion is told
		return false
	case tar.TypeSymlink:
		return strings.HasPrefix(header.Linkname, "refs/")
	case tar.TypeReg:
		start, _ := content.Peek(40) // a failure shows again when the content is copied
		return headContent.Match(start)
	}
	return true
}
