package vmtest

import (
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/internal/conformance"
)

func TestConformance(t *testing.T) {
	conformance.Run(t, conformance.Subject{Driver: NewDriver(), Spec: vm.Spec{CPUs: 1, Memory: 256 << 20}, Arch: runtime.GOARCH})
}

// A task must never run anywhere but in a VM.
func TestOnlyTestsImportTheFake(t *testing.T) {
	const fake = "/hutch/vm/vmtest"
	listing, err := exec.Command("go", "list", "-f", `{{.ImportPath}}: {{join .Imports " "}}`, "../../...").Output()
	if err != nil || !strings.Contains(string(listing), fake+":") {
		t.Fatalf("go list: %v\n%s", err, listing)
	}
	for line := range strings.Lines(string(listing)) {
		importer, imports, _ := strings.Cut(line, ":")
		if strings.Contains(imports, fake) {
			t.Errorf("%s imports the fake driver", importer)
		}
	}
}
