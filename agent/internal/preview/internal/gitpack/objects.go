package gitpack

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
)

// Commit is a commit. Its text shares memory with the whole object.
type Commit struct {
	Tree              ID
	Parents           []ID
	Author, Committer string
	Message           string
}

// Tag is an annotated tag.
type Tag struct {
	Target  ID
	Tagger  string
	Message string
}

// TreeEntry is a file, link, folder or submodule. The zero value stands for none.
type TreeEntry struct {
	Mode uint32
	ID   ID
}

// IsTree reports whether the entry is a folder.
func (e TreeEntry) IsTree() bool { return e.Mode&0o170000 == 0o040000 }

// IsSubmodule reports whether the entry names a commit of another repository.
func (e TreeEntry) IsSubmodule() bool { return e.Mode&0o170000 == 0o160000 }

func (s *Store) readAs(kind Kind, id ID) ([]byte, error) {
	object, err := s.Read(id)
	if err == nil && object.Kind != kind {
		return nil, fmt.Errorf("it is a %s, not a %s", object.Kind, kind)
	}
	return object.Data, err
}

// Blob returns a file's content.
func (s *Store) Blob(id ID) ([]byte, error) { return s.readAs(KindBlob, id) }

// Commit reads a commit as git does: the tree is the first line, and parents
// count only directly after it.
func (s *Store) Commit(id ID) (Commit, error) {
	data, err := s.readAs(KindCommit, id)
	if err != nil {
		return Commit{}, err
	}
	head, message, _ := strings.Cut(string(data), "\n\n")
	c := Commit{Author: person(head, "author"), Committer: person(head, "committer"), Message: message}
	if c.Tree, head = s.cutID(head, "tree "); c.Tree == "" {
		return Commit{}, errDamaged
	}
	for strings.HasPrefix(head, "parent ") {
		var parent ID
		if parent, head = s.cutID(head, "parent "); parent == "" {
			return Commit{}, errDamaged
		}
		c.Parents = append(c.Parents, parent)
	}
	return c, nil
}

// Tag reads an annotated tag.
func (s *Store) Tag(id ID) (Tag, error) {
	data, err := s.readAs(KindTag, id)
	if err != nil {
		return Tag{}, err
	}
	head, message, _ := strings.Cut(string(data), "\n\n")
	target, _ := s.cutID(head, "object ")
	if target == "" {
		return Tag{}, errDamaged
	}
	return Tag{Target: target, Tagger: person(head, "tagger"), Message: message}, nil
}

// cutID takes a first line that is prefix and an id. The id is "" if there is no such line.
func (s *Store) cutID(head, prefix string) (id ID, rest string) {
	line, rest, _ := strings.Cut(head, "\n")
	digits, ok := strings.CutPrefix(line, prefix)
	raw, err := hex.DecodeString(digits)
	if !ok || err != nil || len(raw) != s.idSize {
		return "", rest
	}
	return hex.EncodeToString(raw), rest
}

// person returns a header's name and address, without its date.
func person(head, role string) string {
	_, rest, _ := strings.Cut(head, "\n"+role+" ")
	line, _, _ := strings.Cut(rest, "\n")
	if end := strings.LastIndexByte(line, '>'); end >= 0 {
		return line[:end+1]
	}
	return line
}

// Tree returns a folder's entries by name. One that has a name twice is damaged.
func (s *Store) Tree(id ID) (map[string]TreeEntry, error) {
	data, err := s.readAs(KindTree, id)
	if err != nil {
		return nil, err
	}
	entries := map[string]TreeEntry{}
	for len(data) > 0 {
		head, rest, _ := bytes.Cut(data, []byte{0})
		digits, name, _ := strings.Cut(string(head), " ")
		mode, err := strconv.ParseUint(digits, 8, 32)
		if _, repeated := entries[name]; err != nil || repeated || name == "" || len(rest) < s.idSize {
			return nil, errDamaged
		}
		entries[name] = TreeEntry{Mode: uint32(mode), ID: hex.EncodeToString(rest[:s.idSize])}
		data = rest[s.idSize:]
	}
	return entries, nil
}
