package text

import (
	"strings"
	"testing"
)

func TestNearest(t *testing.T) {
	known := []string{"memory", "cpus", "env", "grants", "read"}
	for word, want := range map[string]string{
		"memroy": "memory", "CPU": "cpus", "raed": "read", "grant": "grants", "mem": "memory", "environment": "env",
		"network": "", "x": "", "": "", strings.Repeat("read", 100): "",
	} {
		if got := Nearest(word, known); got != want {
			t.Errorf("Nearest(%q) = %q, want %q", word, got, want)
		}
	}
	if got := Hint("x", known[:2]) + "; " + Hint("cpu", known); got != "use one of memory, cpus; did you mean cpus?" {
		t.Errorf("got %q", got)
	}
}
