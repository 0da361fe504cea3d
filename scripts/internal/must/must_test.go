package must

import (
	"errors"
	"io"
	"testing"
)

func TestTheFirstErrorStopsAStepAfterItsDeferredCalls(t *testing.T) {
	cleaned := false
	err := Catch(func() {
		defer func() { cleaned = true }()
		Do(nil)
		Get(0, io.EOF)
		t.Error("the step went on")
	})
	if !errors.Is(err, io.EOF) || !cleaned {
		t.Errorf("got %v, cleaned up: %v", err, cleaned)
	}
}

func TestOtherPanicsAreNotCaught(t *testing.T) {
	defer func() {
		if got := recover(); got != "bug" {
			t.Errorf("got %v", got)
		}
	}()
	_ = Catch(func() { panic("bug") })
}
