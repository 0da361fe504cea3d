package audit

import (
	"slices"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/store"
)

// The fuzzer's bytes replace a part of an export. Only the same records may verify.
func FuzzVerify(f *testing.F) {
	dir := f.TempDir()
	l := must(Open(must(store.Open(dir+"/hutch.db")), dir, "node"))
	check(l.Append(read(1), read(2)))
	lines, key := export(l), l.Key()
	stop(l)
	whole := strings.Join(lines, "\n")
	f.Add(uint16(0), uint16(0), bom)
	f.Add(uint16(len(lines[0])+1), uint16(len(lines[1])), `{"seq":1}`)
	f.Add(uint16(1), uint16(0), `"pruned":{"size":1,"roots":[]},`)
	f.Fuzz(func(t *testing.T, at, length uint16, replacement string) {
		start := min(int(at), len(whole))
		edited := whole[:start] + replacement + whole[min(start+int(length), len(whole)):]
		if _, err := Verify(strings.NewReader(edited), key); err != nil {
			return
		}
		var records []string
		check(Read(strings.NewReader(edited), func(Seal) error { return nil }, func(_ Record, leaf []byte) error {
			records = append(records, string(leaf))
			return nil
		}))
		if !slices.Equal(records, lines[1:]) {
			t.Fatalf("these records verify: %q", records)
		}
	})
}
