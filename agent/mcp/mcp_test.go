package mcp

import (
	"strings"
	"testing"
)

func TestLongOutputKeepsBothEnds(t *testing.T) {
	var o output
	o.add([]byte("first"))
	for range 1000 {
		o.add([]byte(strings.Repeat("x", 1000)))
	}
	o.add([]byte("last\xff"))
	got := o.take()
	keepsEnds := strings.HasPrefix(got, "firstx") && strings.HasSuffix(got, "xlast\ufffd")
	if !keepsEnds || !strings.Contains(got, "[967242 bytes are left out") || len(got) > 2*keptHalf+100 {
		t.Errorf("got %d bytes: %.20q", len(got), got)
	}
	o.add([]byte("next"))
	if o.take() != "next" {
		t.Error("output was given twice")
	}
}

func TestPartsOfAFileSplitNoCharacter(t *testing.T) {
	whole := strings.Repeat("€", maxRead)
	var joined string
	for offset, more := int64(0), true; more; more = offset > 0 {
		part, err := readPart(strings.NewReader(whole), int64(len(whole)), offset)
		if err != nil || part.Base64 {
			t.Fatalf("at %d: base64 is %v, %v", offset, part.Base64, err)
		}
		joined, offset = joined+part.Content, part.NextOffset
	}
	if joined != whole {
		t.Errorf("the parts have %d of %d bytes", len(joined), len(whole))
	}
	if _, err := readPart(strings.NewReader("cut"), 10, 0); err == nil {
		t.Error("a file that was cut off passed for whole")
	}
}
