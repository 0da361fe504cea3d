// Package transfer carries files between the host and a task. What is ignored stays on the host, git's
// own files stay in the task, and a line tells of each.
package transfer

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hutch/hutch/internal/archive"
	"github.com/hutch/hutch/internal/ignore"
)

// Inputs are files and folders of the host. Each goes under its own name, and "dir/." as its contents.
type Inputs struct {
	Paths []string
	// Overwrite writes through the links and into the files that the task has, as cp does.
	Overwrite bool
	// Undated leaves out the dates, as archive.Packer.Undated does.
	Undated bool
	// Notify gets a line for each folder of which something is left out.
	Notify func(line string)
}

// Packer checks the inputs now, and returns what writes their tar, or nil if there are none.
func (in Inputs) Packer() (func(io.Writer) error, error) {
	if len(in.Paths) == 0 {
		return nil, nil
	}
	sources := map[string]string{}
	for _, input := range in.Paths {
		info, err := os.Stat(input)
		if err != nil {
			return nil, fmt.Errorf("input: %w", err)
		}
		if !info.IsDir() && !info.Mode().IsRegular() {
			return nil, fmt.Errorf("input %s is not a file or folder (save it to a file, or pipe it in with -i)", input)
		}
		name := InputName(input)
		if other, taken := sources[name]; taken && name != "." {
			return nil, fmt.Errorf("inputs %s and %s would both be /task/%s: rename one, or give their folders", other, input, name)
		}
		sources[name] = input
	}
	return in.pack, nil
}

// InputName is what an input is called in the task.
func InputName(path string) string {
	if name := filepath.Base(path); name != ".." && name != "/" {
		return name
	}
	return "."
}

func (in Inputs) pack(w io.Writer) error {
	out := bufio.NewWriterSize(w, 256<<10) // or each header and each padding would be a write to a socket
	packer := archive.NewPacker(out)
	packer.Overwrite, packer.Undated = in.Overwrite, in.Undated
	for _, input := range in.Paths {
		if err := in.add(packer, input); err != nil {
			return fmt.Errorf("input: %w", err)
		}
	}
	return cmp.Or(packer.Close(), out.Flush())
}

func (in Inputs) add(packer *archive.Packer, input string) error {
	source, _, err := archive.Resolve(input)
	if err != nil {
		return err
	}
	var matcher *ignore.Matcher
	var left, unusable leftOut
	packer.Skip = func(path string, entry fs.DirEntry) (ignored bool, err error) {
		isDir := entry.IsDir()
		if path == source {
			if isDir {
				matcher, err = ignore.New(source)
			}
			return false, err
		}
		ignored, err = matcher.Ignores(path, isDir)
		name := strings.TrimPrefix(path, source+"/")
		if ignored && !in.sendsAt(filepath.Join(InputName(input), name)) {
			left.add(name, "")
		}
		if kind := specialKind(entry.Type()); kind != "" && !ignored {
			unusable.add(name, kind)
			return true, err
		}
		return ignored, err
	}
	if err := packer.Add(source, InputName(input)); errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w (name it in .hutchignore to leave it out)", err)
	} else if err != nil {
		return err
	}
	if unusable.count > 0 {
		in.Notify(fmt.Sprintf("left out of %s, since only files, folders and links can be copied: %s", filepath.Clean(input), &unusable))
	}
	if left.count > 0 {
		in.Notify(fmt.Sprintf("left out of %s, as .gitignore or .hutchignore says: %s (name one outright to copy it)", filepath.Clean(input), &left))
	}
	return nil
}

// specialKind names what has no content to copy, or returns "".
func specialKind(kind fs.FileMode) string {
	switch {
	case kind&fs.ModeNamedPipe != 0:
		return "a named pipe"
	case kind&fs.ModeSocket != 0:
		return "a socket"
	case kind&fs.ModeDevice != 0:
		return "a device"
	}
	return ""
}

// sendsAt reports whether an input that is named outright has that name in the task.
func (in Inputs) sendsAt(name string) bool {
	return slices.ContainsFunc(in.Paths, func(input string) bool { return InputName(input) == name })
}
