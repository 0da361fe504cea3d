package osutil

import (
	"cmp"
	"errors"
	"os"
)

// LargeTempFile returns a file without a name. Unless TMPDIR says otherwise it prefers /var/tmp, since /tmp is often in memory.
func LargeTempFile() (*os.File, error) {
	file, err := os.CreateTemp(cmp.Or(os.Getenv("TMPDIR"), "/var/tmp"), "hutch-")
	if err != nil {
		if file, err = os.CreateTemp("", "hutch-"); err != nil {
			return nil, err
		}
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
