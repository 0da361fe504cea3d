package grant

import (
	"fmt"
	"regexp"
)

var sourceName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,63}$`)

// CheckSourceName refuses a name that could not be a file's, or that a line would take for a pattern.
func CheckSourceName(name string) error {
	if !sourceName.MatchString(name) {
		return fmt.Errorf("%q is not a name for a source (use up to 64 letters, digits, dots, dashes and underscores)", clip(name))
	}
	return nil
}
