package integrity

import (
	"context"
	"errors"
	"os"
	"runtime/debug"

	"golang.org/x/sys/unix"
)

// window is how much of a file is mapped at a time. It is a multiple of every page size.
const window = 2 << 20

// EachPiece gives visit a file's content in order, and passes over holes if skipHoles is set. Each piece starts at a page boundary.
// It maps the file, since copying it takes longer than a CRC of it. visit must not keep the piece.
func EachPiece(ctx context.Context, file *os.File, skipHoles bool, visit func(offset int64, piece []byte)) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	for offset := int64(0); offset < info.Size(); {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		end := info.Size()
		if skipHoles {
			offset, end = nextData(file, offset, end)
		}
		end = min(end, offset+window)
		if offset < end {
			if err := visitMapped(file, offset, int(end-offset), visit); err != nil {
				return &os.PathError{Op: "read", Path: file.Name(), Err: err}
			}
		}
		offset = end
	}
	return nil
}

// nextData returns the next whole pages that are not a hole. Where the file system cannot tell, that is all the rest.
func nextData(file *os.File, offset, size int64) (start, end int64) {
	page := int64(os.Getpagesize())
	start, err := file.Seek(offset, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) {
		return size, size
	}
	if err == nil {
		end, err = file.Seek(start, unix.SEEK_HOLE)
	}
	if err != nil {
		return offset, size
	}
	return start / page * page, min((end+page-1)/page*page, size)
}

func visitMapped(file *os.File, offset int64, length int, visit func(int64, []byte)) (err error) {
	piece, err := unix.Mmap(int(file.Fd()), offset, length, unix.PROT_READ, unix.MAP_SHARED|unix.MAP_POPULATE)
	if err != nil {
		return err
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		_ = unix.Munmap(piece)
		panicked := recover()
		if _, fault := panicked.(interface{ Addr() uintptr }); fault { // a block that cannot be read, or a file that has shrunk
			err = unix.EIO
		} else if panicked != nil {
			panic(panicked)
		}
	}()
	visit(offset, piece)
	return nil
}
