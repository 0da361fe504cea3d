package changes

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/aymanbagabas/go-udiff"
)

// These bound a file that is compared line by line, which takes many times its size in memory.
const (
	maxText  = 4 << 20
	maxLines = 100_000
)

// comparing lets one file at a time take that memory.
var comparing sync.Mutex

// WritePatch writes changes in the form of git diff --binary.
func WritePatch(ctx context.Context, to io.Writer, changes []Change) error {
	out := bufio.NewWriterSize(to, 32<<10)
	for _, c := range changes {
		parts := []Change{c}
		if c.old.mode != absent && c.new.mode != absent && (c.old.mode == link) != (c.new.mode == link) {
			// Git cannot turn a file into a link, or a link into a file.
			parts = []Change{{Name: c.Name, old: c.old, oldID: c.oldID, newID: None}, {Name: c.Name, new: c.new, oldID: None, newID: c.newID}}
		}
		for _, part := range parts {
			if err := cmp.Or(part.writePatch(out), context.Cause(ctx)); err != nil {
				return err
			}
		}
	}
	return out.Flush()
}

func (c Change) writePatch(out *bufio.Writer) error {
	oldName, newName, sameMode := quote("a/"+c.Name), quote("b/"+c.Name), ""
	fmt.Fprintf(out, "diff --git %s %s\n", oldName, newName)
	switch {
	case c.old.mode == absent:
		oldName = "/dev/null"
		fmt.Fprintf(out, "new file mode %s\n", c.new.mode)
	case c.new.mode == absent:
		newName = "/dev/null"
		fmt.Fprintf(out, "deleted file mode %s\n", c.old.mode)
	case c.old.mode != c.new.mode:
		fmt.Fprintf(out, "old mode %s\nnew mode %s\n", c.old.mode, c.new.mode)
	default:
		sameMode = " " + string(c.new.mode)
	}
	if c.oldID.object() == c.newID.object() {
		return nil
	}
	fmt.Fprintf(out, "index %s..%s%s\n", c.oldID.object(), c.newID.object(), sameMode)

	before, wasText, oldErr := c.old.text()
	after, isText, newErr := c.new.text()
	if err := cmp.Or(oldErr, newErr); err != nil {
		return err
	}
	if !wasText || !isText {
		fmt.Fprintln(out, "GIT binary patch")
		return cmp.Or(writeLiteral(out, c.new), writeLiteral(out, c.old)) // the second lets git apply reverse it
	}
	comparing.Lock()
	hunks, err := udiff.ToUnified(oldName, newName, before, udiff.Lines(before, after), udiff.DefaultContextLines)
	comparing.Unlock()
	if err != nil {
		return fmt.Errorf("compare %.200q: %w", c.Name, err)
	}
	_, err = out.WriteString(hunks)
	return err
}

func (v version) text() (content string, isText bool, err error) {
	if v.size() > maxText {
		return "", false, nil
	}
	read := make([]byte, v.size())
	_, err = io.ReadFull(v.open(), read)
	return string(read), !bytes.Contains(read, []byte{0}) && bytes.Count(read, []byte("\n")) <= maxLines, err
}

// quote writes a name as git does if it has more than printable ASCII.
func quote(name string) string {
	var quoted strings.Builder
	for _, c := range []byte(name) {
		switch {
		case c == '"' || c == '\\':
			quoted.Write([]byte{'\\', c})
		case c < ' ' || c > '~':
			fmt.Fprintf(&quoted, `\%03o`, c)
		default:
			quoted.WriteByte(c)
		}
	}
	if quoted.Len() == len(name) && !strings.Contains(name, " ") {
		return name
	}
	return `"` + quoted.String() + `"`
}
