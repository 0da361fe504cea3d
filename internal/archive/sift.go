package archive

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"strings"
)

// ErrTooLarge ends a Sift that passes its limit.
var ErrTooLarge = errors.New("too large")

const (
	// entryCost is charged for each entry, as a file system would, so that the
	// limit on bytes also bounds their number.
	entryCost = 4096
	maxPath   = 4095 // as in Linux
	maxDepth  = 128  // the work of unpacking an entry grows with its square
)

// Sift copies from a hostile tar the folders, files and links that stay inside
// the folder where they are unpacked. It tells dropped about each other entry,
// and returns how many it kept. What it has written is whole unless it fails.
func Sift(to io.Writer, from io.Reader, limit int64, dropped func(name, why string)) (int, error) {
	in, out := tar.NewReader(from), tar.NewWriter(to)
	for kept, previous := 0, ""; ; {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return kept, out.Close()
		}
		if err != nil {
			return kept, err
		}
		why, entries := WhyUnsafe(header), 1
		if why == "" {
			entries += impliedFolders(path.Clean(header.Name), previous)
		}
		limit -= int64(entries*entryCost + len(header.Name) + len(header.Linkname))
		if header.Size > limit {
			return kept, ErrTooLarge
		}
		limit -= header.Size
		if why != "" {
			dropped(header.Name, why)
			continue
		}
		clean := &tar.Header{
			Typeflag: header.Typeflag, Name: path.Clean(header.Name), Linkname: header.Linkname,
			Size: header.Size, Mode: header.Mode & 0o755, ModTime: header.ModTime,
		}
		if err := out.WriteHeader(clean); err != nil {
			return kept, fmt.Errorf("%q: %w", header.Name, err)
		}
		if _, err := io.Copy(out, in); err != nil {
			return kept, err
		}
		kept, previous = kept+1, clean.Name
	}
}

// impliedFolders counts the folders above name that unpacking it after previous may have to make.
func impliedFolders(name, previous string) (count int) {
	for dir := path.Dir(name); dir != "." && !strings.HasPrefix(previous+"/", dir+"/"); dir = path.Dir(dir) {
		count++
	}
	return count
}

// WhyUnsafePath says why an entry's name cannot be unpacked, or returns "".
func WhyUnsafePath(header *tar.Header) string {
	switch {
	case !filepath.IsLocal(header.Name):
		return "its path leaves the folder"
	case max(len(header.Name), len(header.Linkname)) > maxPath || strings.Count(path.Clean(header.Name), "/") >= maxDepth:
		return "its path is too long or too deep"
	}
	return ""
}

// WhyUnsafe says why Sift drops an entry, or returns "".
func WhyUnsafe(header *tar.Header) string {
	switch why := WhyUnsafePath(header); {
	case why != "":
		return why
	case header.Typeflag == tar.TypeSymlink && !staysInside(header.Name, header.Linkname):
		return "it links outside the folder"
	case header.Typeflag != tar.TypeSymlink && header.Typeflag != tar.TypeReg && header.Typeflag != tar.TypeDir:
		return "it is not a file, folder or symbolic link"
	}
	return ""
}

// staysInside allows ".." only at the start of a target. Those climb real
// folders, since Unpack puts nothing below a link; a later one could climb
// from wherever another link leads.
func staysInside(link, target string) bool {
	depth := strings.Count(path.Clean(link), "/")
	for part := range strings.SplitSeq(target, "/") {
		if part != ".." {
			depth = 0
		} else if depth--; depth < 0 {
			return false
		}
	}
	return target != "" && !path.IsAbs(target)
}
