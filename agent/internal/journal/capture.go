package journal

import (
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"time"

	"golang.org/x/sys/unix"
)

const (
	crashFile = "crash"
	maxTrace  = 24 << 10 // the goroutine that failed comes first
)

// registers fill a third of the trace that a watchdog's signal causes, and tell nothing without the process.
var registers = regexp.MustCompile(` fp=0x\w+ sp=0x\w+ pc=0x\w+`)

// Capture gives the journal all that this process logs, and the trace of the crash that ended the one before.
// Standard error gets what it would get anyway. The caller holds the lock of the state folder.
func (j *Journal) Capture() {
	log.SetFlags(0)
	log.SetOutput(tee{j})
	if err := j.catchCrashes(); err != nil {
		j.Add(fmt.Sprint(slog.LevelWarn, " the trace of a crash would not be kept: ", err))
	}
}

// tee is given one message at a time.
type tee struct{ journal *Journal }

func (t tee) Write(message []byte) (int, error) {
	_, _ = fmt.Fprintf(os.Stderr, "%s %s", time.Now().Format("2006/01/02 15:04:05"), message) // it may be closed, or on a full disk
	t.journal.Add(string(message))
	return len(message), nil
}

// catchCrashes gives the runtime a file of its own, since a trace has neither a time nor a bound.
func (j *Journal) catchCrashes() error {
	path := filepath.Join(j.dir, crashFile)
	if info, err := os.Stat(path); err == nil && info.Size() > 0 {
		trace, _ := readStart(path, 4*maxTrace)
		trace = registers.ReplaceAllString(trace, "")
		j.add(Entry{info.ModTime(), fmt.Sprint(slog.LevelError, " the node crashed\n", trace)}, maxTrace)
	}
	if err := os.MkdirAll(j.dir, 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	_ = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, maxTrace) // so that it fits on a disk that has filled since
	return debug.SetCrashOutput(file, debug.CrashOptions{})
}
