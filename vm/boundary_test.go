package vm_test

import (
	"os/exec"
	"strings"
	"testing"
)

func TestNothingHereKnowsOfTheAgent(t *testing.T) {
	imports, err := exec.Command("go", "list", "-deps", "./...", "../cmd/hutch-guest").Output()
	if err != nil || !strings.Contains(string(imports), "/hutch/vm/guest\n") {
		t.Fatalf("go list: %v\n%s", err, imports)
	}
	for path := range strings.Lines(string(imports)) {
		if strings.Contains(path, "/hutch/agent/") || strings.Contains(path, "bbolt") {
			t.Errorf("vm imports %s", path)
		}
	}
}
