package integrity

import (
	"bytes"
	"errors"
	"os"
	"testing"
	"time"
)

var content = bytes.Repeat([]byte("page"), 4096)

func soundFile(t *testing.T) File {
	sums, _ := Measure(bytes.NewReader(content))
	f := File{t.TempDir() + "/file", sums.Digest}
	write(t, f, content)
	return f
}

// write replaces the file, as a repair does.
func write(t *testing.T, f File, content []byte) {
	if err := errors.Join(os.WriteFile(f.Path+".new", content, 0o600), os.Rename(f.Path+".new", f.Path)); err != nil {
		t.Fatal(err)
	}
}

func zeroed() []byte { return append(make([]byte, 4096), content[4096:]...) }

func want(t *testing.T, what string, got, wanted error) {
	t.Helper()
	if !errors.Is(got, wanted) {
		t.Errorf("%s: got %v, want %v", what, got, wanted)
	}
}

func TestDamageIsFoundBeforeTheFirstUseAndEndsWithARepair(t *testing.T) {
	c, f := NewChecker(), soundFile(t)
	write(t, f, zeroed())
	want(t, "before any check", c.Damage(f), nil)
	want(t, "the first use", c.Verify(t.Context(), f), ErrDamaged)
	want(t, "what is remembered", c.Damage(f), ErrDamaged)
	if len(c.Found()) != 1 {
		t.Error("there was no signal")
	}
	write(t, f, content)
	want(t, "after a repair", c.Verify(t.Context(), f), nil)
	want(t, "removal", os.Remove(f.Path), nil)
	want(t, "a lost file", c.Verify(t.Context(), f), ErrDamaged)
	want(t, "another file", c.Verify(t.Context(), soundFile(t)), nil)
	want(t, "the lost file after that", c.Damage(f), ErrDamaged)
}

func TestDamageThatLeavesNoSignIsFoundByARecheck(t *testing.T) {
	c, f := NewChecker(), soundFile(t)
	want(t, "the first use", c.Verify(t.Context(), f), nil)
	write(t, f, zeroed())
	s := c.files[f]
	s.version, s.cost = versionOf(f.Path), time.Second // as if the card had done it, and were slow
	want(t, "a later use, which reads nothing", c.Verify(t.Context(), f), nil)
	s.checked = s.checked.Add(-20 * time.Second)
	want(t, "while it rests", c.Recheck(t.Context(), f, Routine), nil)
	want(t, "on a suspicion", c.Recheck(t.Context(), f, Suspected), ErrDamaged)
	want(t, "the next use", c.Verify(t.Context(), f), ErrDamaged)
}
