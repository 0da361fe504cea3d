// Package checkpoint stores a VM's states as a chain of files, each holding the
// pages that changed since the one before.
//
// A file is a magic line; a block for each page; perhaps a hole; a block each for the devices,
// the table of pages and the Info; and the offsets of those three. A block is a
// CRC-32C and then S2-compressed bytes. Numbers are little-endian.
package checkpoint

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"os"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/hutch/hutch/vm"
)

// magic ends with the format version.
const magic = "hutch checkpoint 1\n"

// The sections that follow the pages.
const (
	devicesSection = iota
	tableSection
	infoSection
	sections
)

const (
	footerSize = 8 * sections
	entrySize  = 6 // a page's key, and its block's length
	diskBit    = 1 << 31
	maxSection = 256 << 20
)

var errDamaged = fmt.Errorf("%w: damaged", vm.ErrUnloadable)

// Info describes one checkpoint.
type Info struct {
	Number   int             `json:"number"`
	Template string          `json:"template"`
	Complete bool            `json:"complete"` // it needs no earlier file
	Time     time.Time       `json:"time"`
	Host     json.RawMessage `json:"host"` // the caller's own state at that instant

	Size   int64 `json:"-"`
	Damage error `json:"-"` // if set, only Number and Size are known
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func key(page vm.Page) uint32 {
	if page.Disk {
		return page.Index | diskBit
	}
	return page.Index
}

// file is an open checkpoint.
type file struct {
	*os.File
	offsets [sections + 1]int64
	block   []byte
}

func openFile(path string) (*file, error) {
	opened, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	f := &file{File: opened}
	if err := f.readLayout(); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (f *file) readLayout() error {
	stat, err := f.Stat()
	if err != nil {
		return err
	}
	head, footer := make([]byte, len(magic)), make([]byte, footerSize)
	f.offsets[sections] = stat.Size() - footerSize
	_, headErr := f.ReadAt(head, 0)
	if _, err := f.ReadAt(footer, f.offsets[sections]); err != nil || headErr != nil {
		return fmt.Errorf("%w: it is cut short", errDamaged)
	}
	if string(head) != magic {
		return fmt.Errorf("%w, or of a newer format: it starts with %q", errDamaged, head)
	}
	for i := range sections {
		f.offsets[i] = int64(binary.LittleEndian.Uint64(footer[8*i:]))
	}
	return nil
}

// read returns the content of the block between two offsets, reusing into.
func (f *file) read(into []byte, start, end int64) ([]byte, error) {
	if start < 0 || end < start || end-start < crc32.Size || end > f.offsets[sections] || end-start > maxSection {
		return nil, fmt.Errorf("%w: a block lies outside the file", errDamaged)
	}
	f.block = append(f.block[:0], make([]byte, end-start)...)
	if _, err := f.ReadAt(f.block, start); err != nil {
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	}
	packed := f.block[crc32.Size:]
	if binary.LittleEndian.Uint32(f.block) != crc32.Checksum(packed, castagnoli) {
		return nil, fmt.Errorf("%w: wrong checksum at byte %d", errDamaged, start)
	}
	content, err := s2.Decode(into, packed)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	}
	return content, nil
}

func (f *file) section(which int) ([]byte, error) {
	return f.read(nil, f.offsets[which], f.offsets[which+1])
}

func (f *file) info() (info Info, err error) {
	encoded, err := f.section(infoSection)
	if err == nil {
		err = json.Unmarshal(encoded, &info)
	}
	return info, err
}

// loadPages gives sink the pages that are not yet in seen, and adds them to it.
func (f *file) loadPages(sink vm.Sink, seen map[uint32]uint64) error {
	table, err := f.section(tableSection)
	if err != nil {
		return err
	}
	content := make([]byte, vm.PageSize)
	for offset := int64(len(magic)); len(table) >= entrySize; table = table[entrySize:] {
		key, start := binary.LittleEndian.Uint32(table), offset
		offset += int64(binary.LittleEndian.Uint16(table[4:]))
		if seen[key/64]&(1<<(key%64)) != 0 {
			continue
		}
		seen[key/64] |= 1 << (key % 64)
		if content, err = f.read(content, start, offset); err != nil {
			return err
		}
		if err := sink.Page(vm.Page{Disk: key&diskBit != 0, Index: key &^ diskBit}, content); err != nil {
			return err
		}
	}
	return nil
}
