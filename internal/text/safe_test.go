package text

import "testing"

func TestControlCharactersBecomeText(t *testing.T) {
	for _, row := range []struct{ in, line, block string }{
		{"plain καλημέρα", "plain καλημέρα", "plain καλημέρα"},
		{"a\x1b[2Jb", `a\x1b[2Jb`, `a\x1b[2Jb`},
		{"evil\rgood", `evil\x0dgood`, `evil\x0dgood`},
		{"a\r\n\tb", `a\x0d\x0a\x09b`, "a\n\tb"},
		{"\u202etxt.exe\u009b", `\u202etxt.exe\u009b`, `\u202etxt.exe\u009b`},
		{"\x9b\xff", `\x9b\xff`, `\x9b\xff`},
	} {
		if got := Line(row.in); got != row.line {
			t.Errorf("Line(%q) = %q, want %q", row.in, got, row.line)
		}
		if got := Block(row.in); got != row.block {
			t.Errorf("Block(%q) = %q, want %q", row.in, got, row.block)
		}
	}
}

func TestClipKeepsCharactersWhole(t *testing.T) {
	if got := Clip("aβγ", 4); got != "aβ…" {
		t.Errorf("got %q", got)
	}
}
