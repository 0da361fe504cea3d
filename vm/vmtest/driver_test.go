package vmtest

import (
	"runtime"
	"testing"

	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/internal/conformance"
)

func TestConformance(t *testing.T) {
	conformance.Run(t, conformance.Subject{Driver: NewDriver(), Spec: vm.Spec{CPUs: 1, Memory: 256 << 20}, Arch: runtime.GOARCH})
}
