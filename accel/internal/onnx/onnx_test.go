package onnx

import (
	"os"
	"testing"

	"github.com/hutch/hutch/accel/internal/onnxfile"
	"github.com/hutch/hutch/internal/testpeer"
)

// The report of a provider rests on the wording of the library's log.
func TestTheLibrarySaysWhereAModelWasPlaced(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	library, ocr := testpeer.ONNX(t)
	weights, err := os.ReadFile(ocr.Orientation)
	must(err)
	r, err := Open(library, "cpu", 1)
	must(err)
	session, err := r.createSession(onnxfile.Linked{Model: weights}, "cpu", "")
	must(err)
	defer r.do(releaseSession, session)
	if placed := r.takePlacement(); placed != "cpu" {
		t.Errorf("the model was placed on %q", placed)
	}
}
