package journal

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/hutch/hutch/agent/internal/secret"
)

func texts(t *testing.T, j *Journal) string {
	t.Helper()
	entries, err := j.Entries()
	if err != nil {
		t.Fatal(err)
	}
	var all []string
	for _, e := range entries {
		all = append(all, e.Text)
	}
	return strings.Join(all, "|")
}

func onDisk(j *Journal) (content string) {
	for _, name := range []string{previousFile, currentFile} {
		file, _ := os.ReadFile(filepath.Join(j.dir, name))
		content += string(file)
	}
	return content
}

func TestMain(m *testing.M) {
	if dir := os.Getenv("JOURNAL_OF_A_PROCESS"); dir != "" {
		New(dir).Capture()
		slog.Warn("last words", "url", "mqtts://ada:hunter2@broker.test")
		if os.Getenv("THAT_PANICS") != "" {
			panic("out of bounds")
		}
		return
	}
	m.Run()
}

func TestTheNextStartKeepsACrashsTrace(t *testing.T) {
	dir := t.TempDir()
	for _, panics := range []string{"yes", "", ""} {
		process := exec.Command(os.Args[0])
		process.Env = append(os.Environ(), "JOURNAL_OF_A_PROCESS="+dir, "THAT_PANICS="+panics)
		if said, _ := process.CombinedOutput(); !strings.Contains(string(said), "WARN last words") {
			t.Errorf("standard error has %q", said)
		}
	}
	entries := strings.Split(texts(t, New(dir)), "|")
	if len(entries) != 4 || entries[0] != "WARN last words url=mqtts://***@broker.test" {
		t.Fatalf("the journal has %q", entries)
	}
	if trace := entries[1]; !strings.HasPrefix(trace, "ERROR the node crashed\npanic: out of bounds") || !strings.Contains(trace, "journal_test.go") {
		t.Errorf("the trace is %q", trace)
	}
}

func TestAFaultThatLastsWritesNothing(t *testing.T) {
	j := New(t.TempDir())
	fail := func(port int) { j.Add(fmt.Sprintf("WARN read tcp 10.0.0.2:%d: reset", port)) }
	fail(1)
	before := onDisk(j)
	for port := range 2000 {
		fail(port)
	}
	if all := texts(t, j); onDisk(j) != before || len(all) > 2*maxHeld || !strings.Contains(all, "left out") || !strings.HasSuffix(all, ":1999: reset") {
		t.Errorf("the disk has %d bytes after %d, and the journal %d", len(onDisk(j)), len(before), len(all))
	}
	j.Add("INFO news")
	if all := texts(t, New(j.dir)); !strings.HasSuffix(all, ":1999: reset|INFO news") {
		t.Errorf("the disk ends in %q", all[len(all)-60:])
	}
}

func TestTheJournalIsBounded(t *testing.T) {
	j := New(t.TempDir())
	for i := range 200 {
		j.Add(fmt.Sprint(string(rune('À'+i)), strings.Repeat("x", 2*maxText)))
	}
	j.Add("the last")
	if size := len(onDisk(j)); size > 2*maxFile || size < maxFile || !strings.HasSuffix(texts(t, j), "x…|the last") {
		t.Errorf("it has %d bytes", size)
	}
}

func TestWhatTheDiskRefusesIsReadAndWrittenLater(t *testing.T) {
	j := New(filepath.Join(t.TempDir(), "journal"))
	if err := os.WriteFile(j.dir, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	j.Add("first")
	if entries, err := j.Entries(); err == nil || len(entries) != 1 {
		t.Errorf("it has %v, and the error %v", entries, err)
	}
	torn := "2026-01-02T03:04:05Z before\n2026-01\x00\x00"
	if err := errors.Join(os.Remove(j.dir), os.Mkdir(j.dir, 0o700), os.WriteFile(filepath.Join(j.dir, currentFile), []byte(torn), 0o600)); err != nil {
		t.Fatal(err)
	}
	j.Add("second\n2026-01-02T03:04:05Z no entry")
	if all := texts(t, New(j.dir)); all != "before|first|second\n2026-01-02T03:04:05Z no entry" {
		t.Errorf("the disk has %q", all)
	}
}

func TestNoSecretIsWrittenEvenByOneWhoHoldsTheirLock(t *testing.T) {
	j := New(t.TempDir())
	var secrets sync.Mutex
	j.HideWith(func() (b secret.Blanker) {
		secrets.Lock()
		defer secrets.Unlock()
		b.AddText("hunter2")
		return b
	})
	secrets.Lock()
	j.Add("under the lock: hunter2")
	secrets.Unlock()
	for onDisk(j) == "" {
		j.Flush()
	}
	if all := texts(t, New(j.dir)); all != "under the lock: ***" {
		t.Errorf("the disk has %q", all)
	}
}
