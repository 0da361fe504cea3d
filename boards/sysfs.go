package boards

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/internal/text"
)

func sys(name string) string  { return filepath.Join(cmp.Or(os.Getenv("HOST_SYS"), "/sys"), name) }
func proc(name string) string { return filepath.Join(cmp.Or(os.Getenv("HOST_PROC"), "/proc"), name) }
func dev(name string) string  { return filepath.Join(cmp.Or(os.Getenv("HOST_DEV"), "/dev"), name) }

// find returns the paths under /sys that match a pattern.
func find(pattern string) []string {
	root := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace(sys(""))
	found, _ := filepath.Glob(filepath.Join(root, pattern))
	return found
}

// readText avoids os.File, which would wait for ever on the EAGAIN of an Orin's powered-down thermal zone.
func readText(path string) (string, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", &os.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd)
	var content [1024]byte
	n, err := unix.Read(fd, content[:])
	if err != nil {
		return "", &os.PathError{Op: "read", Path: path, Err: err}
	}
	return strings.TrimSpace(string(content[:n])), nil
}

// attribute is "" for one that is missing or unreadable.
func attribute(dir, name string) string {
	value, _ := readText(filepath.Join(dir, name))
	return value
}

func readNumber(dir, name string) (float64, error) {
	path := filepath.Join(dir, name)
	content, err := readText(path)
	if err != nil {
		return 0, err
	}
	number, err := strconv.ParseInt(content, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%s holds %q, not a number", path, text.Clip(content, 32))
	}
	return float64(number), nil
}

func readProduct(dir, first, second string) (float64, error) {
	a, errA := readNumber(dir, first)
	b, errB := readNumber(dir, second)
	return a * b, cmp.Or(errA, errB)
}
