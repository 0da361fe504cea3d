package checkpoint

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/vm"
)

// Chain is the folder of one VM's checkpoints, numbered from 1. It takes one writer at a time.
type Chain string

func (c Chain) path(number int) string { return filepath.Join(string(c), strconv.Itoa(number)) }

func (c Chain) numbers() ([]int, error) {
	entries, err := os.ReadDir(string(c))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var numbers []int
	for _, entry := range entries {
		if number, err := strconv.Atoi(entry.Name()); err == nil {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

// List returns the checkpoints, oldest first. It does not check their pages.
func (c Chain) List() ([]Info, error) {
	numbers, err := c.numbers()
	infos := make([]Info, len(numbers))
	for i, number := range numbers {
		infos[i] = c.describe(number)
	}
	return infos, err
}

func (c Chain) describe(number int) (info Info) {
	f, err := openFile(c.path(number))
	if err == nil {
		defer f.Close()
		info, err = f.info()
	}
	info.Number, info.Damage = number, err
	if stat, err := os.Stat(c.path(number)); err == nil {
		info.Size = stat.Size()
	}
	return info
}

// Load gives sink the state at a checkpoint. It goes from there backwards, so
// each page is read once however long the chain is.
func (c Chain) Load(number int, sink vm.Sink) error {
	seen := map[uint32]uint64{} // a sparse bitmap of keys
	for at := number; ; at-- {
		complete, err := c.loadOne(at, at == number, sink, seen)
		if errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("%w: it is missing", errDamaged)
		}
		if err != nil {
			return fmt.Errorf("file %s: %w", c.path(at), err)
		}
		if complete {
			return nil
		}
	}
}

func (c Chain) loadOne(number int, withDevices bool, sink vm.Sink, seen map[uint32]uint64) (complete bool, err error) {
	f, err := openFile(c.path(number))
	if err != nil {
		return false, err
	}
	defer f.Close()
	info, err := f.info()
	if err != nil {
		return false, err
	}
	if withDevices {
		state, err := f.section(devicesSection)
		if err == nil {
			err = sink.Devices(state)
		}
		if err != nil {
			return false, err
		}
	}
	return info.Complete, f.loadPages(sink, seen)
}

// DropAfter removes the later checkpoints, newest first, so that a crash leaves a whole chain.
func (c Chain) DropAfter(number int) error {
	numbers, err := c.numbers()
	if err != nil || len(numbers) == 0 || numbers[len(numbers)-1] <= number {
		return err
	}
	for _, later := range slices.Backward(numbers) {
		if later > number {
			if err := os.Remove(c.path(later)); err != nil {
				return err
			}
		}
	}
	return durable.Sync(string(c))
}

// Share starts another chain with this one's checkpoints up to number. No page is copied.
func (c Chain) Share(to Chain, number int) error {
	numbers, err := c.numbers()
	if err := errors.Join(err, durable.Mkdir(string(to))); err != nil {
		return err
	}
	for _, earlier := range numbers {
		if earlier <= number {
			if err := os.Link(c.path(earlier), to.path(earlier)); err != nil {
				return err
			}
		}
	}
	return durable.Sync(string(to))
}
