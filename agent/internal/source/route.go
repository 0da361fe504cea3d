package source

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// The kernel's events, by what they tell.
const (
	entryGone   = unix.IN_DELETE | unix.IN_MOVE
	entryChange = entryGone | unix.IN_CREATE | unix.IN_ATTRIB
	fileClosed  = entryChange | unix.IN_CLOSE_WRITE
	fileWritten = fileClosed | unix.IN_MODIFY
)

var escapeGlob = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

// spot is a folder or a file to hear from.
type spot struct {
	path   string
	names  string // the pattern of the entries that matter
	events uint32
}

// route has the spots that tell of any change in what an absolute pattern matches, be it by a folder that appears or
// by a link that is turned. The folders above are asked for as little as will do, since others may be busy in them.
type route struct {
	spots []spot
	links int // how many have been followed
}

// addFile also asks the file itself, which may be written under another name.
func (r *route) addFile(path string, events uint32) {
	path, _ = filepath.Abs(path)
	r.add(escapeGlob.Replace(path), events)
	if _, err := os.Stat(path); err == nil {
		r.spots = append(r.spots, spot{path: path, events: events})
	}
}

func (r *route) add(pattern string, events uint32) {
	r.descend("/", strings.Split(strings.TrimPrefix(filepath.Clean(pattern), "/"), "/"), events)
}

func (r *route) descend(folder string, rest []string, events uint32) {
	here := spot{folder, rest[0], events}
	plain := !strings.ContainsAny(strings.NewReplacer(`\\`, "", `\*`, "", `\?`, "", `\[`, "").Replace(rest[0]), "*?[")
	var matches []string
	if len(rest) > 1 {
		here.events = entryChange
	}
	if plain {
		matches = []string{filepath.Join(folder, strings.NewReplacer(`\\`, `\`, `\`, "").Replace(rest[0]))}
	} else if len(rest) > 1 {
		matches, _ = filepath.Glob(filepath.Join(escapeGlob.Replace(folder), rest[0]))
	}
	for _, path := range matches {
		info, err := os.Lstat(path)
		if err != nil || len(r.spots) > maxSpots {
			continue
		}
		switch {
		case info.Mode()&fs.ModeSymlink != 0:
			r.addTarget(path, events)
		case plain && info.IsDir() && len(rest) == 2:
			here.events = entryGone // a folder that some program is in does not report its own removal
		case plain && info.IsDir() && len(rest) > 2:
			here.events = 0
		}
		if info, err := os.Stat(path); err == nil && info.IsDir() && len(rest) > 1 {
			r.descend(path, rest[1:], events)
		}
	}
	r.spots = append(r.spots, here)
}

func (r *route) addTarget(link string, events uint32) {
	const mostLinks = 40 // they may form a loop
	target, err := os.Readlink(link)
	if r.links++; err != nil || r.links > mostLinks {
		return
	}
	if !filepath.IsAbs(target) {
		folder, _ := filepath.EvalSymlinks(filepath.Dir(link))
		target = filepath.Join(folder, target)
	}
	r.add(escapeGlob.Replace(target), events)
}
