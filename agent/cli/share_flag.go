package cli

import (
	"errors"
	"fmt"

	"github.com/hutch/hutch/accel/model"
)

// shareFlag is a model's setting above 0 and at most 1.
type shareFlag struct{ value *model.Number }

func (f shareFlag) Type() string   { return "SHARE" }
func (f shareFlag) String() string { return fmt.Sprint(*f.value) }

func (f shareFlag) Set(written string) error {
	if f.value.UnmarshalText([]byte(written)) != nil || *f.value <= 0 || *f.value > 1 {
		return errors.New("it takes a number above 0 and at most 1 (write 0.25 for 25%)")
	}
	return nil
}
