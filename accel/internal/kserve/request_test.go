package kserve

import "testing"

func TestOnlyAUTF8MarkIsSkippedAndTheBodyIsNotCopied(t *testing.T) {
	for body, skipped := range map[string]int{"\ufeff{}": 3, "{}": 0, "{ }": 0, "\xff\xfe{\x00": 0, "\xff\xd8\xff\xe0": 0} {
		sent := []byte(body)
		if got := withoutMark(sent); len(got) != len(sent)-skipped || &got[0] != &sent[skipped] {
			t.Errorf("%q gives %q, want the same bytes from %d on", body, got, skipped)
		}
	}
}
