package checkpoint

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"io"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/vm"
)

// Writer is the vm.Sink that makes one checkpoint. The chain does not change until Commit.
type Writer struct {
	chain   Chain
	file    *durable.File
	out     *bufio.Writer
	reserve func(bytes int64) error

	size, external        int64
	table, devices, block []byte
}

// Begin starts a checkpoint. reserve is called with the size of each part before it is written, and its error fails the checkpoint.
func (c Chain) Begin(reserve func(bytes int64) error) (*Writer, error) {
	if err := durable.Mkdir(string(c)); err != nil {
		return nil, err
	}
	durable.Sweep(string(c))
	file, err := durable.Create(string(c))
	if err != nil {
		return nil, err
	}
	w := &Writer{chain: c, file: file, out: bufio.NewWriterSize(file, 128<<10), reserve: reserve}
	if err := w.write([]byte(magic)); err != nil {
		w.Discard()
		return nil, err
	}
	return w, nil
}

// Page implements vm.Sink.
func (w *Writer) Page(page vm.Page, content []byte) error {
	err := w.writeBlock(content)
	w.table = binary.LittleEndian.AppendUint32(w.table, key(page))
	w.table = binary.LittleEndian.AppendUint16(w.table, uint16(len(w.block)))
	return err
}

// Devices implements vm.Sink.
func (w *Writer) Devices(state []byte) error {
	w.devices = slices.Clone(state)
	return nil
}

// Charge counts state that the driver stores outside the chain. That becomes a hole in the file, which takes no space but makes
// the file's size stand for all that the checkpoint costs.
func (w *Writer) Charge(bytes int64) error {
	w.external += bytes
	return w.reserve(bytes)
}

// Commit makes it the chain's checkpoint info.Number, and returns its size. A
// nil error means that it is on disk; after any other, the chain is as it was.
func (w *Writer) Commit(info Info) (int64, error) {
	encoded, err := json.Marshal(info)
	if err != nil {
		return 0, err
	}
	if w.external > 0 {
		w.size += w.external
		flushErr := w.out.Flush()
		if _, err := w.file.Seek(w.size, io.SeekStart); flushErr != nil || err != nil {
			return 0, errors.Join(flushErr, err)
		}
	}
	var footer []byte
	for _, section := range [sections][]byte{devicesSection: w.devices, tableSection: w.table, infoSection: encoded} {
		footer = binary.LittleEndian.AppendUint64(footer, uint64(w.size))
		if err := w.writeBlock(section); err != nil {
			return 0, err
		}
	}
	if err := w.write(footer); err != nil {
		return 0, err
	}
	if err := w.out.Flush(); err != nil {
		return 0, err
	}
	return w.size, w.file.Commit(w.chain.path(info.Number))
}

// Discard removes an uncommitted checkpoint. It is meant for defer.
func (w *Writer) Discard() { w.file.Discard() }

func (w *Writer) writeBlock(content []byte) error {
	buffer := slices.Grow(w.block[:0], crc32.Size+s2.MaxEncodedLen(len(content)))
	packed := s2.Encode(buffer[crc32.Size:cap(buffer)], content)
	w.block = append(binary.LittleEndian.AppendUint32(buffer, crc32.Checksum(packed, castagnoli)), packed...)
	return w.write(w.block)
}

func (w *Writer) write(p []byte) error {
	if err := w.reserve(int64(len(p))); err != nil {
		return err
	}
	w.size += int64(len(p))
	_, err := w.out.Write(p)
	return err
}
