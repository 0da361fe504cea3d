package audit

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

func TestVerifyCatchesEveryEdit(t *testing.T) {
	l := openLog(t, t.TempDir())
	check(l.Append(read(2), read(3), read(4)))
	earlier := export(l)
	check(l.Append(read(5), read(6), read(7)))
	lines, seal := export(l), must(l.Seal())
	check(verify(lines, seal.Key, seal.SignedHead))

	for i := 1; i < len(lines); i++ {
		changed := slices.Clone(lines)
		changed[i] = strings.Replace(changed[i], `"task":""`, `"task":"x"`, 1)
		wantError(t, verify(changed, ""), "the log was changed")
		wantError(t, verify(lines[:i], ""), "the log was cut")
		if i+1 < len(lines) {
			wantError(t, verify(slices.Concat(lines[:i], lines[i+1:]), ""), fmt.Sprintf("record %d is missing", i))
			swapped := slices.Clone(lines)
			swapped[i], swapped[i+1] = swapped[i+1], swapped[i]
			wantError(t, verify(swapped, ""), fmt.Sprintf("record %d is missing", i))
		}
	}

	check(verify(earlier, "")) // whole by itself, so only a kept checkpoint tells
	wantError(t, verify(earlier, "", seal.SignedHead), "it ends at record 4, and a signed checkpoint covers 7")

	other := openLog(t, t.TempDir())
	wantError(t, verify(export(other), seal.Key), "not by the key given")
	wantError(t, verify(lines, "", must(other.Seal()).SignedHead), "not signed by this log's key")
	for want, edited := range map[string][]string{
		"record 8 is not signed": append(slices.Clone(lines), `{"seq":8}`),
		"a second export":        slices.Concat(lines, lines),
		"that starts an export":  lines[1:],
		"empty":                  nil,
		"line 2: it is not":      {lines[0], "junk"},
		"line 2: it is longer":   {lines[0], strings.Repeat("x", maxLine+1)},
		"has format 2":           {strings.Replace(lines[0], `"format":1`, `"format":2`, 1)},
		"does not hold":          {strings.Replace(lines[0], `\n7\n`, `\n6\n`, 1)},
	} {
		wantError(t, verify(edited, ""), want)
	}
}

const bom = "\ufeff"

func TestAnExportSurvivesAWindowsEditor(t *testing.T) {
	l := openLog(t, t.TempDir())
	check(l.Append(read(1)))
	edited := func(s string) string { return bom + strings.ReplaceAll(s+"\n\n", "\n", "\r\n") }
	seal, err := Verify(strings.NewReader(edited(strings.Join(export(l), "\n"))), "", edited(must(l.Seal()).SignedHead))
	if err != nil || seal.Size != 2 {
		t.Errorf("verified %d records: %v", seal.Size, err)
	}
}

func TestSignedHeadsAreStandardNotes(t *testing.T) {
	l := openLog(t, t.TempDir())
	var hashes []tlog.Hash
	stored := tlog.HashReaderFunc(func(indexes []int64) (found []tlog.Hash, _ error) {
		for _, index := range indexes {
			found = append(found, hashes[index])
		}
		return found, nil
	})
	for n := int64(1); n < 20; n++ {
		lines, seal := export(l), must(l.Seal())
		hashes = append(hashes, must(tlog.StoredHashes(n-1, []byte(lines[n]), stored))...)
		opened := must(note.Open([]byte(seal.SignedHead), note.VerifierList(must(note.NewVerifier(seal.Key)))))
		if want := fmt.Sprintf("hutch/a-node\n%d\n%s\n", n, must(tlog.TreeHash(n, stored))); opened.Text != want {
			t.Errorf("got %q, want %q", opened.Text, want)
		}
		check(verify(lines, ""))
		check(l.Append(read(int(n))))
	}
}
