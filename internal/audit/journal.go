package audit

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/internal/durable"
)

const (
	journalFile = "audit.journal"
	journalSize = 4 << 20
	journalKey  = "journal" // in the database: a journalMark
)

// journal holds the records that wait for their commit. It is written without a sync, which is enough to outlast the process.
//
// The file is a ring of lines: "CHECKSUM POSITION RECORD". A position counts the bytes of all laps, so it also tells which
// lines are stale.
type journal struct {
	file *os.File
	next int64 // the position of the next line
}

// journalMark says which of the journal's lines are committed: all before a position, except those listed.
type journalMark struct {
	Before int64   `json:"before"`
	Except []int64 `json:"except,omitempty"`
}

var errJournalFull = errors.New("the journal is full")

// openJournal also returns the records that never reached the log, oldest first.
func openJournal(dir string, mark journalMark) (*journal, []Record, error) {
	file, err := os.OpenFile(filepath.Join(dir, journalFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, nil, err
	}
	_ = durable.Allocate(file, journalSize)                     // on a full disk, reads are refused anyway
	content, _ := io.ReadAll(io.LimitReader(file, journalSize)) // what cannot be read is part of the gap
	j := &journal{file: file, next: mark.Before}
	var found []*queued
	for line := range bytes.Lines(content) {
		position, encoded, sound := parseLine(line)
		if !sound || position < mark.Before && !slices.Contains(mark.Except, position) {
			continue
		}
		q := &queued{position: position}
		if json.Unmarshal(encoded, &q.Record) == nil {
			found = append(found, q)
		}
		j.next = max(j.next, position+int64(len(line)))
	}
	slices.SortFunc(found, func(a, b *queued) int { return cmp.Compare(a.position, b.position) })
	records := make([]Record, len(found))
	for i, q := range found {
		records[i] = q.Record
	}
	return j, records, nil
}

const checksumDigits, positionDigits = 8, 16

func parseLine(line []byte) (position int64, record []byte, sound bool) {
	checksum, rest, _ := bytes.Cut(line, []byte(" "))
	sum, err := strconv.ParseUint(string(checksum), 16, 32)
	if err != nil || uint32(sum) != crc32.ChecksumIEEE(rest) {
		return 0, nil, false
	}
	digits, record, _ := bytes.Cut(rest, []byte(" "))
	position, err = strconv.ParseInt(string(digits), 16, 64)
	return position, record, err == nil
}

// append adds a record's JSON without overwriting the line at oldest. With nothing to keep, oldest is negative.
func (j *journal) append(record []byte, oldest int64) (position int64, err error) {
	length := int64(checksumDigits + 1 + positionDigits + 1 + len(record) + 1)
	position = j.next
	// Starting over whenever it can keeps a quiet node's writes within one page.
	if offset := position % journalSize; offset > 0 && (oldest < 0 || offset+length > journalSize) {
		position += journalSize - offset
	}
	if oldest >= 0 && position+length-oldest > journalSize {
		return 0, errJournalFull
	}
	rest := fmt.Appendf(nil, "%0*x %s\n", positionDigits, position, record)
	line := fmt.Appendf(nil, "%0*x %s", checksumDigits, crc32.ChecksumIEEE(rest), rest)
	if _, err := j.file.WriteAt(line, position%journalSize); err != nil {
		return 0, err
	}
	j.next = position + length
	return position, nil
}

func (j *journal) sync() error { return unix.Fdatasync(int(j.file.Fd())) }
