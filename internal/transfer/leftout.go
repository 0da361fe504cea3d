package transfer

import (
	"fmt"
	"path"
	"strings"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/text"
)

// leftOut names the first entries that a copy leaves out, and counts the rest. A folder stands for all that is in it.
type leftOut struct {
	named []string
	count int
	last  string
}

// Noting runs work, which leaves some entries out of what it writes. If it succeeds and has left any, the error starts with api.LeftOut.
func Noting(work func(dropped Dropped) error) error {
	var left leftOut
	if err := work(left.add); err != nil || left.count == 0 {
		return err
	}
	return &api.Error{Message: api.LeftOut + left.String()}
}

// TellLeftOut gives notify the error of Noting, which is no failure. It returns any other.
func TellLeftOut(err error, notify func(line string)) error {
	if err != nil && strings.HasPrefix(err.Error(), api.LeftOut) {
		notify(err.Error())
		return nil
	}
	return err
}

func (l *leftOut) add(name, why string) {
	const maxNamed = 10
	name = path.Clean(name)
	if l.count > 0 && strings.HasPrefix(name, l.last+"/") {
		return
	}
	l.count++
	l.last = name
	if l.count > maxNamed {
		return
	}
	entry := text.Line(text.Clip(name, 100))
	if why != "" {
		entry += ": " + why
	}
	l.named = append(l.named, entry)
}

func (l *leftOut) String() string {
	list := strings.Join(l.named, "; ")
	if more := l.count - len(l.named); more > 0 {
		list += fmt.Sprintf("; and %d more", more)
	}
	return list
}
