package release_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/testpeer"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/release"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func noise(seed byte, size int) string {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(content)
	return string(content)
}

// pack is a release at a hub, and the ranges that a node has fetched of it.
type pack struct {
	content []byte
	order   message.Upgrade
	fetched []message.Range
}

func newPack(t *testing.T, files map[string]string) *pack {
	var content bytes.Buffer
	order, err := release.Pack(&content, bytes.NewReader(testpeer.Release("1.2.0", "arm64", files)))
	must(t, err)
	return &pack{content: content.Bytes(), order: order}
}

func (p *pack) Has(r message.Range) bool {
	return slices.ContainsFunc(p.fetched, func(have message.Range) bool {
		return r.Offset >= have.Offset && r.Offset+r.Size <= have.Offset+have.Size
	})
}

func (p *pack) Read(r message.Range) ([]byte, error) {
	if !p.Has(r) {
		return nil, fmt.Errorf("%v has not been fetched", r)
	}
	return p.content[r.Offset:][:r.Size], nil
}

// install returns the folder, and how many bytes of chunks it has fetched.
func (p *pack) install(t *testing.T, stock release.Stock) (dir string, moved int64, _ error) {
	index, err := release.ReadIndex(p.content[p.order.IndexRange().Offset:], p.order)
	if err != nil {
		return "", 0, err
	}
	plan, err := index.Plan(t.Context(), stock)
	must(t, err)
	p.fetched = nil
	p.fetched = plan.Lacking(p)
	for _, r := range p.fetched {
		moved += r.Size
	}
	if still := plan.Lacking(p); len(still) > 0 {
		t.Errorf("it asks again for %v", still)
	}
	dir = t.TempDir()
	return dir, moved, plan.Unpack(t.Context(), dir, p)
}

func TestANodeFetchesOnlyWhatItLacks(t *testing.T) {
	program, kernel := noise(1, 2<<20), noise(2, 1<<20)
	old, moved, err := newPack(t, map[string]string{"bin/hutch": program, "LIB/kernel": kernel, "LIB/copy": kernel}).install(t, release.Stock{})
	if err != nil || moved < 3<<20 || moved > 3<<20+64<<10 {
		t.Fatalf("a node with nothing fetched %d bytes of 3 MiB and a copy: %v", moved, err)
	}
	for _, unused := range []string{"lib/hutch/arm64/hutch-hub", "share"} {
		if _, err := os.Stat(filepath.Join(old, unused)); err == nil {
			t.Errorf("a node got %s", unused)
		}
	}

	changed := program[:1000] + "an insertion moves all that follows" + program[1000:]
	next := newPack(t, map[string]string{"bin/hutch": changed, "LIB/kernel": kernel})
	stock := release.Stock{Paths: []string{old + "/bin/hutch", old + "/lib/hutch/arm64/kernel", old + "/missing"}}
	for _, stock.Link = range []bool{false, true} {
		dir, moved, err := next.install(t, stock)
		must(t, err)
		if got, _ := os.ReadFile(dir + "/bin/hutch"); string(got) != changed || moved > 150<<10 {
			t.Errorf("it fetched %d bytes, and its program has %d", moved, len(got))
		}
		before, _ := os.Stat(stock.Paths[1])
		after, _ := os.Stat(dir + "/lib/hutch/arm64/kernel")
		if os.SameFile(before, after) != stock.Link {
			t.Errorf("with Link %v, the kernel is shared: %v", stock.Link, !stock.Link)
		}
	}

	must(t, os.WriteFile(stock.Paths[1], []byte(kernel[:5000]+"\x00\x00\x00\x00"+kernel[5004:]), 0o600))
	dir, _, err := next.install(t, stock)
	if got, _ := os.ReadFile(dir + "/lib/hutch/arm64/kernel"); err != nil || string(got) != kernel {
		t.Errorf("damage on the node's card went into the new release: %v", err)
	}
}

func TestAHubCannotChangeAByteOfAPack(t *testing.T) {
	p := newPack(t, map[string]string{"bin/hutch": noise(1, 100<<10)})
	for _, at := range []int64{0, 50 << 10, p.order.IndexRange().Offset - 1, p.order.Pack.Size - 1} {
		p.content[at] ^= 1
		if _, _, err := p.install(t, release.Stock{}); !errors.Is(err, release.ErrDamaged) {
			t.Errorf("with byte %d changed: %v", at, err)
		}
		p.content[at] ^= 1
	}
}

func TestATarballIsCheckedWhole(t *testing.T) {
	with := func(files map[string]string) []byte { return testpeer.Release("1.2.0", "arm64", files) }
	sound := with(map[string]string{"share/doc/hutch/last": noise(1, 200<<10)})
	flipped := slices.Clone(sound)
	flipped[len(flipped)/2] ^= 1 // in a file that no node gets
	amd64 := "\x7fELF" + strings.Repeat("\x00", 14) + "\x3e\x00" + noise(1, 100)
	for want, tarballs := range map[string][][]byte{
		"damaged or cut short":             {flipped, sound[:len(sound)/2], sound[:len(sound)-1]},
		"not a .tar.gz":                    {nil, []byte("!<arch>\ndebian-binary")},
		"no program bin/hutch":             {with(map[string]string{"bin/hutch": ""})},
		"lacks hutch-guest or":             {with(map[string]string{"LIB/kernel": ""}), with(map[string]string{"LIB/hutch-guest": ""})},
		"before hutch could upgrade":       {with(map[string]string{"LIB/version": ""})},
		"is not a version":                 {with(map[string]string{"LIB/version": "../x"})},
		"but its bin/hutch is not":         {with(map[string]string{"bin/hutch": amd64})},
		`for both "arm64" and "amd64"`:     {with(map[string]string{"lib/hutch/amd64/kernel": "x"})},
		"images/0123.erofs is damaged":     {with(map[string]string{"LIB/images/0123.erofs": "x"})},
		"not a plain file, or is there tw": {with(map[string]string{"bin/./hutch": "x"})},
	} {
		for i, tarball := range tarballs {
			if _, err := release.Pack(new(bytes.Buffer), bytes.NewReader(tarball)); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("tarball %d: got %v, want %q", i, err, want)
			}
		}
	}
}

// Nodes in the field cut their files in this way for ever.
func TestFilesAreCutAsByEarlierReleases(t *testing.T) {
	p := newPack(t, map[string]string{"LIB/a": noise(1, 200<<10)})
	index, err := release.ReadIndex(p.content[p.order.IndexRange().Offset:], p.order)
	must(t, err)
	var cuts []byte
	for entry := range slices.Chunk(index.Files[0].Chunks, 20) {
		cuts = append(cuts, entry[:16]...) // without the size in the pack, which a compressor may change
	}
	if got := message.BlobOf(cuts).SHA256[:16]; got != "3fc82eb63f94cdc3" {
		t.Errorf("the %d chunks have the digest %s", len(cuts)/16, got)
	}
	if again := newPack(t, map[string]string{"LIB/a": noise(1, 200<<10)}); again.order != p.order || *message.BlobOf(p.content) != p.order.Pack {
		t.Errorf("one tarball gave %+v and %+v", p.order, again.order)
	}
}

func TestVersionsAreOrderedAsByApt(t *testing.T) {
	rising := []string{
		"", "0.0.0+git20260101120000.ffff", "0.0.0+git20260102120000.0abc", "1", "1.2~rc1", "1.2~rc2", "1.2", "1.2-1", "1.2-10", "1.2a", "1.2+git1", "1.2.0",
		"1.9", "1.10", "2.0", "100000000000000000000000",
	}
	for i, a := range rising {
		for j, b := range rising {
			if got := release.Compare(a, b); got != cmp.Compare(i, j) {
				t.Errorf("Compare(%q, %q) = %d", a, b, got)
			}
		}
	}
}
