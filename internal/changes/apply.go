package changes

import (
	"archive/tar"
	"bufio"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/hutch/hutch/internal/archive"
	"github.com/hutch/hutch/internal/gitguard"
)

// Outcome is what Apply has done.
type Outcome struct {
	Added    []string `json:"added"`
	Modified []string `json:"modified"`
	Deleted  []string `json:"deleted"`
	// Kept are those that an earlier Apply wrote, and that have since changed in the folder alone.
	Kept []string `json:"kept"`
	// Applied has each path that now holds, or earlier held, the task's version. It is for the next Comparison.
	Applied map[string]ID `json:"-"`
}

// ConflictError names the paths that have changed both in the task and in the folder.
type ConflictError struct{ Names []string }

func (e *ConflictError) Error() string {
	return fmt.Sprintf("%d files have changed both here and in the task", len(e.Names))
}

// edit is one change, with its new file waiting in the staging folder.
type edit struct {
	header       *tar.Header
	name, staged string
	was, applied ID
	wanted       ID
	found        ID // what the folder holds, once that has been looked at
}

// Apply writes what WriteTar has made into dir. It first reads and checks all of it, and changes nothing if a path does not
// hold what the task started from. If it is cut off after that, each file is old or new, and a second Apply does the rest.
func Apply(packed io.Reader, dir string, dropped Dropped) (Outcome, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return Outcome{}, err
	}
	defer root.Close()
	f := folder{root}
	staging := ".hutch-apply-" + rand.Text()
	if err := root.Mkdir(staging, 0o700); err != nil {
		return Outcome{}, fmt.Errorf("write in %s: %w", dir, err)
	}
	defer func() { _ = root.RemoveAll(staging) }()
	edits, err := stage(f, packed, staging, dropped)
	if err == nil && len(edits) > 0 {
		err = f.sync() // so that a power cut cannot leave an empty file in place of a whole one
	}
	if err != nil {
		return Outcome{}, err
	}
	outcome := Outcome{Added: []string{}, Modified: []string{}, Deleted: []string{}, Kept: []string{}, Applied: map[string]ID{}}
	due, err := plan(f, edits, &outcome)
	if err != nil {
		return Outcome{}, err
	}
	err = commit(f, due, &outcome, dropped)
	return outcome, err
}

// stage stores each new file under a name of its own.
func stage(f folder, packed io.Reader, staging string, dropped Dropped) (edits []*edit, _ error) {
	guard, err := gitguard.Open(f.Name())
	if err != nil {
		return nil, err
	}
	in := tar.NewReader(packed)
	for content := bufio.NewReader(in); ; content.Reset(in) {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return edits, nil
		}
		if err != nil {
			return nil, err
		}
		why := whyUnsafe(header)
		if why == "" {
			if why, err = guard.Objection(header, content); err != nil {
				return nil, err
			}
		}
		if why != "" {
			dropped(header.Name, why)
			continue
		}
		e := &edit{
			header: header, name: path.Clean(header.Name), staged: path.Join(staging, strconv.Itoa(len(edits))),
			was: ID(header.PAXRecords[wasRecord]), applied: ID(header.PAXRecords[appliedRecord]), wanted: None,
		}
		if !archive.IsDeletion(header) {
			if e.wanted, err = f.create(e.staged, header, content); err != nil {
				return nil, err
			}
		}
		edits = append(edits, e)
	}
}

// plan returns the edits that are still to be made, deletions first. It notes the others in outcome.
func plan(f folder, edits []*edit, outcome *Outcome) (due []*edit, err error) {
	var writes []*edit
	var conflicts []string
	deleting, deletingFolded := map[string]bool{}, map[string]bool{}
	for _, e := range edits {
		if e.found, err = f.identify(e.name); err != nil {
			return nil, err
		}
		switch {
		case e.found == e.wanted && deletingFolded[strings.ToLower(e.name)]: // where case does not count, that is the same file
			e.found, writes = None, append(writes, e)
		case e.found == e.wanted:
			outcome.Applied[e.name] = e.wanted
		case e.applied == e.wanted:
			outcome.Kept = append(outcome.Kept, e.name)
		case e.found != e.was && e.found != e.applied:
			conflicts = append(conflicts, e.name)
		case e.wanted == None:
			due, deleting[e.name], deletingFolded[strings.ToLower(e.name)] = append(due, e), true, true
		default:
			writes = append(writes, e)
		}
	}
	for _, e := range writes {
		if f.inTheWay(e.name, deleting) {
			conflicts = append(conflicts, e.name)
		}
	}
	if len(conflicts) > 0 {
		slices.Sort(conflicts)
		return nil, &ConflictError{conflicts}
	}
	due = append(due, writes...)
	for _, e := range due {
		if err := f.checkWritable(e.name); err != nil {
			return nil, fmt.Errorf("nothing was changed: %w", err)
		}
	}
	return due, nil
}

func commit(f folder, due []*edit, outcome *Outcome, dropped Dropped) error {
	guard, err := gitguard.Open(f.Name())
	if err != nil {
		return err
	}
	for _, e := range due {
		// Each is judged again, since with those before it a file may complete a repository.
		why, err := guard.Objection(e.header, bufio.NewReaderSize(strings.NewReader(f.start(e.staged)), 64))
		now, readErr := f.identify(e.name)
		list := &outcome.Modified
		err = cmp.Or(err, readErr)
		switch {
		case err != nil:
		case now != e.found && now != e.wanted:
			err = fmt.Errorf("%q has just been edited", e.name)
		case why != "":
			dropped(e.name, why)
			continue
		case e.wanted == None:
			list, err = &outcome.Deleted, f.remove(e.name)
		case e.found == None:
			list, err = &outcome.Added, f.place(e.staged, e.name)
		default:
			err = f.place(e.staged, e.name)
		}
		if err != nil {
			return fmt.Errorf("only some files were changed (apply again for the rest): %w", err)
		}
		*list, outcome.Applied[e.name] = append(*list, e.name), e.wanted
	}
	return nil
}
