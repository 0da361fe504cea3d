package archive

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Resolve returns the absolute path that name leads to, and the links on the way.
// Unlike filepath.EvalSymlinks, it takes a path whose end does not exist yet.
func Resolve(name string) (target string, links []string, err error) {
	const maxLinks = 40 // as in Linux
	rest := name
	if !filepath.IsAbs(name) {
		dir, err := os.Getwd()
		if err != nil {
			return "", nil, err
		}
		rest = dir + "/" + name
	}
	for target = "/"; rest != ""; {
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(target, part)
		leads, err := os.Readlink(next)
		if err != nil {
			target = next
			continue
		}
		links = append(links, next)
		if len(links) > maxLinks {
			return "", links, &fs.PathError{Op: "follow", Path: name, Err: syscall.ELOOP}
		}
		if filepath.IsAbs(leads) {
			target = "/"
		}
		rest = leads + "/" + rest
	}
	return target, links, nil
}
