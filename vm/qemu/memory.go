package qemu

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"os"
	"strings"

	"github.com/hutch/hutch/vm"
)

// memory reads and writes a clone's RAM in the QEMU process. The RAM is a
// private mapping of the template's file, so the pages that the host's kernel
// has had to copy are exactly those that the guest has written.
type memory struct {
	content, pagemap *os.File
	start, size      int64
	seed             maphash.Seed
	saved            map[uint32]uint64 // each page's hash when it was last saved or restored
}

func openMemory(pid int, size int64) (*memory, error) {
	proc := fmt.Sprintf("/proc/%d/", pid)
	maps, err := os.ReadFile(proc + "maps")
	if err != nil {
		return nil, err
	}
	m := &memory{size: size, seed: maphash.MakeSeed(), saved: map[uint32]uint64{}}
	for line := range strings.Lines(string(maps)) {
		var start, end int64
		_, _ = fmt.Sscanf(line, "%x-%x", &start, &end)
		if end-start == size && strings.Contains(line, "/"+ramFile) {
			m.start = start
		}
	}
	if m.start == 0 {
		return nil, errors.New("QEMU has not mapped the template's RAM")
	}
	var mapErr error
	m.content, err = os.OpenFile(proc+"mem", os.O_RDWR, 0)
	m.pagemap, mapErr = os.Open(proc + "pagemap")
	if err := errors.Join(err, mapErr); err != nil {
		m.close()
		return nil, fmt.Errorf("%w (checkpoints need kernel.yama.ptrace_scope below 2)", err)
	}
	return m, nil
}

func (m *memory) close() {
	m.content.Close()
	m.pagemap.Close()
}

func (m *memory) restore(index uint32, content []byte) error {
	offset := int64(index) * vm.PageSize
	if len(content) != vm.PageSize || offset >= m.size {
		return fmt.Errorf("page %d is not of this VM", index)
	}
	m.saved[index] = maphash.Bytes(m.seed, content)
	_, err := m.content.WriteAt(content, m.start+offset)
	return err
}

func (m *memory) save(sink vm.Sink, all bool) error {
	buffer := make([]byte, 256<<10)
	return m.eachWrittenRange(int64(len(buffer)), func(offset, length int64) error {
		if _, err := m.content.ReadAt(buffer[:length], m.start+offset); err != nil {
			return err
		}
		for at := int64(0); at < length; at += vm.PageSize {
			index, content := uint32((offset+at)/vm.PageSize), buffer[at:at+vm.PageSize]
			// A guest that contrived a collision would only spoil its own checkpoint.
			hash := maphash.Bytes(m.seed, content)
			if old, ok := m.saved[index]; ok && old == hash && !all {
				continue
			}
			m.saved[index] = hash
			if err := sink.Page(vm.Page{Index: index}, content); err != nil {
				return err
			}
		}
		return nil
	})
}

// eachWrittenRange visits the ranges of RAM that the guest has written, in pieces of at most window bytes.
func (m *memory) eachWrittenRange(window int64, visit func(offset, length int64) error) error {
	const present, swapped, fileBacked = 1 << 63, 1 << 62, 1 << 61
	hostPage := int64(os.Getpagesize()) // 16 KiB on a Pi 5
	entries := make([]byte, 8*4096)
	var start, length int64
	for offset := int64(0); offset < m.size; offset += hostPage {
		at := offset / hostPage * 8 % int64(len(entries))
		if at == 0 {
			if _, err := m.pagemap.ReadAt(entries, (m.start+offset)/hostPage*8); err != nil {
				return err
			}
		}
		if entry := binary.NativeEndian.Uint64(entries[at:]); entry&(present|swapped) == 0 || entry&fileBacked != 0 {
			continue
		}
		if length > 0 && (start+length != offset || length == window) {
			if err := visit(start, length); err != nil {
				return err
			}
			length = 0
		}
		if length == 0 {
			start = offset
		}
		length += hostPage
	}
	return visit(start, length)
}
