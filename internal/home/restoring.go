package home

import (
	"errors"
	"fmt"
	"os"

	"github.com/hutch/hutch/internal/durable"
)

const restoringMark = "restoring"

// WhileRestoring marks the folder until swap has succeeded, so that nothing starts on half of a backup.
func (d Dir) WhileRestoring(swap func() error) error {
	if err := durable.WriteFile(d.Path(restoringMark), nil); err != nil {
		return err
	}
	if err := errors.Join(swap(), durable.Sync(string(d))); err != nil {
		return err
	}
	return errors.Join(os.Remove(d.Path(restoringMark)), durable.Sync(string(d)))
}

// CheckRestored refuses a folder in which a restore was cut off.
func (d Dir) CheckRestored() error {
	if exists(d.Path(restoringMark)) {
		return fmt.Errorf("a restore into %s was cut off (run hutch restore again)", d)
	}
	return nil
}
