package daemon

import (
	"fmt"
	"log/slog"

	"github.com/hutch/hutch/agent/internal/journal"
	"github.com/hutch/hutch/internal/home"
)

// startJournal comes before the node opens, so that why it could not is there once it can.
func startJournal(dir home.Dir, version string) *journal.Journal {
	own := journal.New(dir.Path(journal.Folder))
	own.Capture()
	own.Add(fmt.Sprint(slog.LevelInfo, " the node starts version=", version))
	return own
}

// endJournal marks a stop. A start with neither that nor a crash before it follows a kill or a power cut.
func endJournal(own *journal.Journal, err error) {
	if err != nil {
		own.Add(fmt.Sprintf("%v the node has stopped error=%q", slog.LevelError, err))
	} else {
		own.Add(fmt.Sprint(slog.LevelInfo, " the node has stopped"))
	}
	own.Flush()
}
