package journal

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// appendEntry writes the time, a space and the text. A tab starts each further line, so no text can pass for an entry.
func appendEntry(to []byte, e Entry) []byte {
	to = append(e.Time.UTC().AppendFormat(to, time.RFC3339), ' ')
	return append(append(to, strings.ReplaceAll(e.Text, "\n", "\n\t")...), '\n')
}

// Entries returns all that the journal has, oldest first. If a file cannot be read, it returns the rest with the error.
func (j *Journal) Entries() (entries []Entry, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, name := range []string{previousFile, currentFile} {
		content, readErr := readStart(filepath.Join(j.dir, name), 2*maxFile)
		if !errors.Is(readErr, fs.ErrNotExist) {
			err = errors.Join(err, readErr)
		}
		entries = append(entries, parse(content)...)
	}
	return append(entries, j.unwritten()...), err
}

func readStart(path string, most int64) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, most))
	return strings.ReplaceAll(string(content), "\x00", ""), err // a power cut can leave zeros
}

// parse passes over lines that are damaged.
func parse(content string) (entries []Entry) {
	for line := range strings.Lines(content) {
		line = strings.TrimSuffix(line, "\n")
		stamp, message, _ := strings.Cut(line, " ")
		if further, isFurther := strings.CutPrefix(line, "\t"); isFurther && len(entries) > 0 {
			entries[len(entries)-1].Text += "\n" + further
		} else if at, err := time.Parse(time.RFC3339, stamp); err == nil {
			entries = append(entries, Entry{at, message})
		}
	}
	return entries
}
