package backup

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/store"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// stoppedNode has a database, and files that each hold their name.
func stoppedNode(t *testing.T, files ...string) home.Dir {
	dir := home.Dir(t.TempDir())
	db, err := store.Open(dir.Path("hutch.db"))
	must(t, err)
	must(t, db.Close())
	for _, name := range files {
		must(t, errors.Join(os.MkdirAll(filepath.Dir(dir.Path(name)), 0o700), os.WriteFile(dir.Path(name), []byte(name), 0o600)))
	}
	return dir
}

func taken(t *testing.T, s Source) []byte {
	var file bytes.Buffer
	must(t, s.Write(&file))
	return file.Bytes()
}

func restore(file []byte, dir home.Dir) error {
	r, err := Open(bytes.NewReader(file))
	if err == nil {
		_, err = r.Restore(Target{Dir: dir, NewEpoch: func(home.Dir) error { return nil }})
	}
	return err
}

func TestWhatABackupHolds(t *testing.T) {
	always := []string{"hutch.yaml", "k8s.pem", "secrets.json", "states/a.tar", "schedules/b.tar", "tasks/t/log.0", "proposals/p.body"}
	bulky := []string{"images/i.json", "models/m.json"}
	never := []string{"tasks/t/checkpoints/1", "tasks/.partial-1/inputs.tar", "templates/x/ram", "console.json", "operator/key.pem", "hub/hub.json"}
	from := stoppedNode(t, slices.Concat(always, bulky, never)...)
	for _, withBulky := range []bool{false, true} {
		to := home.Dir(t.TempDir())
		must(t, restore(taken(t, Source{Kind: Node, Dir: from, Bulky: withBulky}), to))
		for _, name := range slices.Concat(always, bulky, never) {
			content, _ := os.ReadFile(to.Path(name))
			if want := slices.Contains(always, name) || withBulky && slices.Contains(bulky, name); (string(content) == name) != want {
				t.Errorf("with images %t, %s holds %q", withBulky, name, content)
			}
		}
	}
}

func TestEveryCutAndEveryDamagedBlockIsRefused(t *testing.T) {
	whole, to := taken(t, Source{Kind: Node, Dir: stoppedNode(t, "secrets.json", "tasks/t/log.0")}), home.Dir(t.TempDir())
	bad := [][]byte{whole[:len(whole)-1], append(bytes.Clone(whole), 0)}
	for at := 0; at < len(whole); at += 512 {
		flipped, zeroed := bytes.Clone(whole), bytes.Clone(whole)
		flipped[at+at/512%512] ^= 1
		clear(zeroed[at:min(at+1024, len(whole))])
		bad = append(bad, whole[:at], flipped)
		if !bytes.Equal(zeroed, whole) {
			bad = append(bad, zeroed)
		}
	}
	for i, file := range bad {
		if err := restore(file, to); !errors.Is(err, errDamaged) {
			t.Errorf("variant %d: %v", i, err)
		}
	}
	if left, _ := filepath.Glob(to.Path("*")); !slices.Equal(left, []string{to.Path("lock")}) {
		t.Errorf("the folder has %q", left)
	}
	must(t, restore(whole, to))
}

func TestOnlyKnownNamesAreUnpacked(t *testing.T) {
	for _, name := range []string{"../x", "/tasks/x", "tasks/../lock", "lock", "tasks", "config/a/b.pem", "config/run.sh", "hub.db", "operator/key.pem"} {
		if layouts[Node].admits(name) {
			t.Errorf("%q is admitted", name)
		}
	}
}

func TestARestoreThatWasCutOffBlocksTheFolderUntilItIsRepeated(t *testing.T) {
	file, to := taken(t, Source{Kind: Node, Dir: stoppedNode(t)}), stoppedNode(t)
	if to.WhileRestoring(func() error { return io.ErrUnexpectedEOF }) == nil {
		t.Fatal("the fault was lost")
	}
	if err := (Source{Kind: Node, Dir: to}).Write(io.Discard); err == nil || !strings.Contains(err.Error(), "restore again") {
		t.Errorf("a backup of half a restore: %v", err)
	}
	must(t, restore(file, to))
	must(t, to.CheckRestored())
}
