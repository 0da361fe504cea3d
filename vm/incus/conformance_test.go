//go:build board

package incus

import (
	"testing"
	"time"

	"github.com/hutch/hutch/vm/internal/conformance"
)

// A recording cannot restore a guest, so this needs the real daemon.
func TestConformance(t *testing.T) {
	skipIfShort(t, "an Incus daemon")
	const scsiController = "0x0008"
	options := Options{Socket: *daemon, Project: "conformance"}
	d, spec := newDriver(t, shortDir(t), options)
	conformance.Run(t, conformance.Subject{Driver: d, Spec: spec, Arch: "arm64", Departures: []string{scsiController}})
	_, err := d.Prune(func(string, time.Time) bool { return false })
	must(t, err)
	if statuses(t, client{options.Socket, options.Project}) != "" {
		t.Error("instances are left")
	}
}
