package node_test

import (
	"errors"
	"io/fs"
	"os"
	"testing"

	"github.com/hutch/hutch/agent/internal/bridge"
	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/agent/internal/repair"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/home"
)

func TestWhatACrashLeftGoesEvenIfTheDatabaseCannotOpen(t *testing.T) {
	dir := home.Dir(t.TempDir())
	left := dir.Path("tasks", ".spool", durable.TempPrefix+"inputs")
	if err := errors.Join(os.MkdirAll(left, 0o700), os.Mkdir(dir.Path(repair.DatabaseFile), 0o700)); err != nil {
		t.Fatal(err)
	}
	if _, err := node.Open(node.Setup{Home: dir, Config: config.NewFile(dir.Config()), Hub: bridge.Hub(dir)}); err == nil {
		t.Fatal("a folder was opened as the database")
	}
	if _, err := os.Stat(left); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the staged task is still there: %v", err)
	}
}
