package checkpoint

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/hutch/hutch/vm"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "30")
	_ = flag.Set("rapid.steps", "15")
	m.Run()
}

// state is a machine, and the vm.Sink that fills one.
type state struct {
	pages   map[vm.Page]string
	devices string
}

func (s *state) Page(page vm.Page, content []byte) error {
	if _, twice := s.pages[page]; twice {
		return fmt.Errorf("page %v came twice", page)
	}
	s.pages[page] = string(content)
	return nil
}

func (s *state) Devices(devices []byte) error {
	s.devices = string(devices)
	return nil
}

func pageOf(fill byte) string { return string(bytes.Repeat([]byte{fill}, vm.PageSize)) }

func unlimited(int64) error { return nil }

func save(c Chain, info Info, s state, reserve func(int64) error) error {
	w, err := c.Begin(reserve)
	if err != nil {
		return err
	}
	defer w.Discard()
	for page, content := range s.pages {
		if err := w.Page(page, []byte(content)); err != nil {
			return err
		}
	}
	_ = w.Devices([]byte(s.devices))
	_, err = w.Commit(info)
	return err
}

func load(c Chain, number int) (state, error) {
	s := state{pages: map[vm.Page]string{}}
	err := c.Load(number, &s)
	return s, err
}

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantStates checks that a chain holds exactly these.
func wantStates(t rapid.TB, c Chain, states ...state) {
	t.Helper()
	infos, err := c.List()
	must(t, err)
	if len(infos) != len(states) {
		t.Fatalf("%d checkpoints, want %d", len(infos), len(states))
	}
	for i, want := range states {
		got, err := load(c, infos[i].Number)
		must(t, errors.Join(err, infos[i].Damage))
		if got.devices != want.devices || !maps.Equal(got.pages, want.pages) {
			t.Fatalf("checkpoint %d of %s is not what was saved", i+1, c)
		}
	}
}

func TestEveryCheckpointLoadsAsItWasSaved(t *testing.T) {
	anyPage := rapid.Custom(func(t *rapid.T) vm.Page {
		return vm.Page{Disk: rapid.Bool().Draw(t, "disk"), Index: rapid.SampledFrom([]uint32{0, 1, 63, 64, diskBit - 1}).Draw(t, "index")}
	})
	anyContent := rapid.Map(rapid.Byte(), pageOf)
	rapid.Check(t, func(r *rapid.T) {
		dir := t.TempDir()
		chains := []Chain{Chain(filepath.Join(dir, "0"))}
		states := map[Chain][]state{}
		pick := func(t *rapid.T) (Chain, int) {
			c := chains[rapid.IntRange(0, len(chains)-1).Draw(t, "chain")]
			return c, len(states[c]) - rapid.IntRange(0, len(states[c])).Draw(t, "back")
		}
		step := func(t *rapid.T) {
			c, _ := pick(t)
			changed := state{rapid.MapOfN(anyPage, anyContent, 0, 4).Draw(t, "pages"), rapid.String().Draw(t, "devices")}
			whole, last := state{map[vm.Page]string{}, changed.devices}, len(states[c])
			if last > 0 {
				maps.Copy(whole.pages, states[c][last-1].pages)
			}
			maps.Copy(whole.pages, changed.pages)
			info := Info{Number: last + 1, Complete: last == 0 || rapid.IntRange(0, 4).Draw(t, "complete") == 4}
			if info.Complete {
				changed = whole
			}
			must(t, save(c, info, changed, unlimited))
			states[c] = append(states[c], whole)
		}
		r.Repeat(map[string]func(*rapid.T){
			"step": step, "another step": step,
			"rewind": func(t *rapid.T) {
				c, number := pick(t)
				must(t, c.DropAfter(number))
				states[c] = states[c][:number]
			},
			"fork": func(t *rapid.T) {
				c, number := pick(t)
				fork := Chain(filepath.Join(dir, fmt.Sprint(len(chains))))
				must(t, c.Share(fork, number))
				chains, states[fork] = append(chains, fork), slices.Clone(states[c][:number])
			},
		})
		for _, c := range chains {
			wantStates(r, c, states[c]...)
		}
	})
}

var (
	first  = state{map[vm.Page]string{{Index: 1}: pageOf(1)}, "first"}
	second = state{map[vm.Page]string{{Index: 2}: pageOf(2), {Disk: true}: pageOf(3)}, "second"}
)

func twoCheckpoints(t *testing.T) Chain {
	c := Chain(t.TempDir())
	must(t, save(c, Info{Number: 1, Complete: true}, first, unlimited))
	must(t, save(c, Info{Number: 2}, second, unlimited))
	return c
}

func TestEveryDamagedByteIsNoticed(t *testing.T) {
	c := twoCheckpoints(t)
	whole, err := os.ReadFile(c.path(2))
	must(t, err)
	noticed := func(what string, content []byte) {
		t.Helper()
		must(t, errors.Join(os.Remove(c.path(2)), os.WriteFile(c.path(2), content, 0o600)))
		if _, err := load(c, 2); !errors.Is(err, vm.ErrUnloadable) || !strings.Contains(err.Error(), c.path(2)) {
			t.Errorf("%s: got %v", what, err)
		}
	}
	for i := range whole {
		noticed(fmt.Sprint("cut at ", i), whole[:i])
		for _, bits := range []byte{0x01, 0xff} {
			damaged := slices.Clone(whole)
			damaged[i] ^= bits
			noticed(fmt.Sprint("byte ", i), damaged)
		}
	}
	noticed("zeros", make([]byte, len(whole)))
	noticed("the largest offset", binary.LittleEndian.AppendUint64(whole[:len(whole)-8], math.MaxInt64))
	must(t, c.DropAfter(1))
	wantStates(t, c, first)
}

func TestACheckpointNamesTheFileThatItLacks(t *testing.T) {
	c := twoCheckpoints(t)
	must(t, os.Remove(c.path(1)))
	if _, err := load(c, 2); !errors.Is(err, vm.ErrUnloadable) || !strings.Contains(err.Error(), c.path(1)) {
		t.Errorf("got %v", err)
	}
}

func TestASaveThatFailsAnywhereLeavesNothing(t *testing.T) {
	c, full := Chain(t.TempDir()), errors.New("full")
	must(t, save(c, Info{Number: 1, Complete: true}, first, unlimited))
	for room := 0; ; room++ {
		left := room
		err := save(c, Info{Number: 2}, second, func(int64) error {
			left--
			if left < 0 {
				return full
			}
			return nil
		})
		if err == nil && room > 0 {
			return
		}
		if files, _ := os.ReadDir(string(c)); !errors.Is(err, full) || len(files) != 1 {
			t.Fatalf("with room for %d parts: got %v and files %v", room, err, files)
		}
		wantStates(t, c, first)
	}
}
