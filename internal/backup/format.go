// Package backup copies the state of a node or a hub into one file, and puts it back.
//
// The file is a tar. Its first entry is the manifest, and its last the SHA-256 of every byte before that entry.
package backup

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"hash"
	"io"
	"path"
	"slices"
	"strings"
	"time"
)

const (
	format       = 1
	manifestName = "backup.json"
	sumName      = "sha256"
	// configDir holds hutch.yaml and the certificates beside it, which the packaged service keeps apart from its state.
	configDir = "config"
)

// Kind says what a backup is of.
type Kind string

// The kinds.
const (
	Node Kind = "node"
	Hub  Kind = "hub"
)

// Manifest describes a backup.
type Manifest struct {
	Format int       `json:"format"`
	Kind   Kind      `json:"kind"`
	Taken  time.Time `json:"taken"`
}

// layout names the parts of a state folder.
type layout struct {
	database string
	files    []string
	// pinned are folders whose files are deleted as soon as the database stops naming them, so a backup hard-links them first.
	pinned  []string
	folders []string
	bulky   []string // only taken on request
	// outdated are never backed up. A restore moves them aside, since they would not match the restored state.
	outdated []string
}

var layouts = map[Kind]layout{
	Node: {
		database: "hutch.db", files: []string{"trial.json", "secrets.json", "audit.key", "fleet.json"},
		pinned: []string{"states", "schedules"}, folders: []string{"proposals", "tasks"}, bulky: []string{"images", "models"},
		outdated: []string{"audit.checkpoint", "audit.journal", "incoming", "secrets.json.spare", "audit.key.spare", "fleet.json.spare", UpgradeSnapshot},
	},
	Hub: {database: "hub.db", files: []string{"hub.json"}, outdated: []string{"blobs"}},
}

// UpgradeSnapshot is the folder with a node's data as it was before a release on trial opened it.
const UpgradeSnapshot = "before-upgrade"

// NodeData names the files and folders in which a node has its data. A hub or an operator may have others beside them.
func NodeData() []string {
	l := layouts[Node]
	names := slices.Concat([]string{l.database}, l.files, l.pinned, l.folders, l.bulky, l.outdated)
	return slices.DeleteFunc(names, func(name string) bool { return name == UpgradeSnapshot })
}

// admits reports whether a backup can have an entry of this name.
func (l layout) admits(name string) bool {
	top, rest, nested := strings.Cut(name, "/")
	switch {
	case path.Clean(name) != name:
		return false
	case !nested:
		return name == l.database || slices.Contains(l.files, name)
	case top == configDir:
		return isConfig(rest)
	}
	return slices.Contains(slices.Concat(l.pinned, l.folders, l.bulky), top)
}

func isConfig(name string) bool {
	return name == "hutch.yaml" || path.Ext(name) == ".pem" && !strings.Contains(name, "/")
}

// tailSize is a header, a block with the sum, and the two empty blocks that end a tar.
const tailSize = 4 * 512

// tail is how a backup ends, given the hash of all before.
func tail(sum hash.Hash) []byte {
	var end bytes.Buffer
	line, w := fmt.Appendf(nil, "%x\n", sum.Sum(nil)), tar.NewWriter(&end)
	_ = w.WriteHeader(&tar.Header{Name: sumName, Mode: 0o600, Size: int64(len(line)), Format: tar.FormatUSTAR}) // to memory
	_, _ = w.Write(line)
	_ = w.Close()
	return end.Bytes()
}

var errDamaged = errors.New("the backup is cut short or damaged")

// checkedReader reads all of a backup but its tail, and then fails unless that fits.
type checkedReader struct {
	from *bufio.Reader
	sum  hash.Hash
}

func (s checkedReader) Read(p []byte) (int, error) {
	ahead, err := s.from.Peek(min(len(p), s.from.Size()-tailSize) + tailSize)
	switch {
	case len(ahead) > tailSize:
		n := copy(p, ahead[:len(ahead)-tailSize])
		s.sum.Write(p[:n])
		return s.from.Discard(n)
	case errors.Is(err, io.EOF) && !bytes.Equal(ahead, tail(s.sum)):
		return 0, errDamaged
	}
	return 0, err
}
