package repair

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/internal/home"
)

const (
	// damagedPrefix and a number name the folder of what one repair has set aside.
	damagedPrefix = "damaged-"
	keptDamaged   = 2
)

func damagedNumbers(dir home.Dir) (numbers []int) {
	entries, _ := os.ReadDir(string(dir))
	for _, entry := range entries {
		if digits, ok := strings.CutPrefix(entry.Name(), damagedPrefix); ok {
			if number, err := strconv.Atoi(digits); err == nil {
				numbers = append(numbers, number)
			}
		}
	}
	slices.Sort(numbers)
	return numbers
}

func nextDamagedFolder(dir home.Dir) string {
	return fmt.Sprint(damagedPrefix, slices.Max(append(damagedNumbers(dir), 0))+1)
}

// damagedFolders returns the oldest first.
func damagedFolders(dir home.Dir) (paths []string) {
	for _, number := range damagedNumbers(dir) {
		paths = append(paths, dir.Path(fmt.Sprint(damagedPrefix, number)))
	}
	return paths
}

// dropDamaged removes what all but the latest repairs have set aside.
func dropDamaged(dir home.Dir, keep int) {
	folders := damagedFolders(dir)
	for _, folder := range folders[:max(len(folders)-keep, 0)] {
		_ = os.RemoveAll(folder)
	}
}

// EvictDamaged frees some bytes: of lost tasks' and proposals' files first, and of the old databases last.
func EvictDamaged(dir home.Dir, bytes int64) {
	var files []string
	folders := damagedFolders(dir)
	for _, folder := range folders {
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			if entry.IsDir() {
				files = append(files, filepath.Join(folder, entry.Name()))
			}
		}
	}
	for _, path := range append(files, folders...) {
		if bytes > 0 {
			bytes -= space.Own(path)
			slog.Warn("what a repair had set aside is removed, for want of space", "path", path)
			_ = os.RemoveAll(path)
		}
	}
}

// PruneDamaged removes what repairs set aside at least age ago.
func PruneDamaged(dir home.Dir, age time.Duration) (freed int64, err error) {
	for _, folder := range damagedFolders(dir) {
		if info, statErr := os.Stat(folder); statErr == nil && (age == 0 || time.Since(info.ModTime()) >= age) {
			freed += space.Own(folder)
			err = errors.Join(err, os.RemoveAll(folder))
		}
	}
	return freed, err
}
