package upgrade_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hutch/hutch/agent/internal/upgrade"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/sync/message"
)

// Lines for the releases, which are shell scripts.
const (
	pass       = `echo '{"step":"exit","limit":600000000000,"outcome":"passed"}' >&3; exit;`
	passCheck  = `if [ $HUTCH_TRIAL = checking ]; then ` + pass + ` fi;`
	changeData = `cd "$HUTCH_HOME"; echo changed >hutch.db; rm -rf tasks/a; echo new >audit.journal; echo changed >hub/hub.db;`
)

var errReplaced = errors.New("the process would have been replaced")

// board has hutch 1.0 installed, and a node's data.
type board struct {
	upgrade.Launcher
	t       *testing.T
	started string // the version that the last launch has become, or ""
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newBoard(t *testing.T) *board {
	b := &board{t: t}
	b.Launcher = upgrade.Launcher{
		Store: upgrade.Store{Home: home.Dir(t.TempDir())}, Version: "1.0", OnTrial: func() func() { return func() {} },
		Readable: func() error { return nil },
		Exec: func(program string) error {
			b.started = filepath.Base(filepath.Dir(filepath.Dir(program)))
			return errReplaced
		},
	}
	for _, name := range []string{"hutch.db", "tasks/a/log", "hub/hub.db"} {
		b.write(name, "original\n", 0o600)
	}
	return b
}

func (b *board) write(name, content string, mode os.FileMode) {
	path := b.Home.Path(name)
	must(b.t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), mode)))
}

func (b *board) read(name string) string {
	content, _ := os.ReadFile(b.Home.Path(name))
	return strings.TrimSpace(string(content))
}

// stage makes a script hutch 2.0, and its trial due.
func (b *board) stage(script string, mode os.FileMode) {
	program := "#!/bin/sh\n" + script + "\n"
	_, err := b.Stage(upgrade.Release{Version: "2.0", Program: message.BlobOf([]byte(program)).SHA256}, "command", func(string) error {
		b.write("releases/2.0/bin/hutch", program, mode)
		return nil
	})
	must(b.t, err)
	b.enter(upgrade.Due)
}

func (b *board) state() upgrade.State {
	state, err := b.Load()
	must(b.t, err)
	return state
}

func (b *board) enter(phase upgrade.Phase) {
	state := b.state()
	state.Trial.Phase = phase
	must(b.t, b.Save(state))
}

func (b *board) launch() (lost string) {
	b.t.Helper()
	b.started = ""
	lost, err := b.Launch(b.t.Context())
	if !errors.Is(err, errReplaced) {
		must(b.t, err)
	}
	return lost
}

func (b *board) want(started string, phase upgrade.Phase, cause string) {
	b.t.Helper()
	if trial := b.state().Trial; b.started != started || trial.Phase != phase || !strings.Contains(trial.Cause, cause) {
		b.t.Errorf("it started %q, and the trial is %+v; want %q, and %s with %q", b.started, trial, started, phase, cause)
	}
	if _, err := os.Stat(b.Home.Path("releases/2.0")); (err == nil) == (phase == upgrade.Failed) {
		b.t.Errorf("the files of a release that is %s: %v", phase, err)
	}
	if _, err := os.Stat(b.Home.Path("before-upgrade")); err == nil {
		b.t.Error("the snapshot is left")
	}
}

func (b *board) wantData(want string) {
	b.t.Helper()
	if got := fmt.Sprintf("%s/%s/%s", b.read("hutch.db"), b.read("tasks/a/log"), b.read("audit.journal")); got != want {
		b.t.Errorf("the data is %s, want %s", got, want)
	}
}

const originalData, changedData = "original/original/", "changed//new"

func TestAReleaseThatFailsItsCheckLeavesTheDataAsItWas(t *testing.T) {
	for cause, script := range map[string]string{
		"ended before it could start (exit status 2): panic: oh": `printf 'starting\npanic: oh\n\ngoroutine 1\n' >&2; exit 2`,
		"(signal: segmentation fault":                            `kill -SEGV $$`,
		"(exit status 0): it printed nothing":                    `exit 0`,
		"it could not run a VM":                                  `echo '{"limit":600000000000,"outcome":"failed","cause":"it could not run a VM"}' >&3`,
		"it hung: it did not open the data in 1ms":               `echo '{"step":"open the data","limit":1000000}' >&3; sleep 1000`,
	} {
		b := newBoard(t)
		b.stage(changeData+script, 0o700)
		for range 2 { // it is not tried again
			b.launch()
			b.want("", upgrade.Failed, cause)
			b.wantData(originalData)
		}
		if b.read("hub/hub.db") != "changed" {
			t.Error("a hub in the same folder lost what it stored meanwhile")
		}
	}
}

func TestAReleaseThatNeverRunsFallsBack(t *testing.T) {
	b := newBoard(t)
	b.stage(pass, 0o600)
	b.launch()
	b.want("", upgrade.Failed, "permission denied")

	defer func(timeout time.Duration) { *upgrade.StartTimeout = timeout }(*upgrade.StartTimeout)
	*upgrade.StartTimeout = time.Millisecond
	b.stage(`trap '' TERM; sleep 1000`, 0o700)
	b.launch()
	b.want("", upgrade.Failed, "it hung: it did not start")
}

func TestWhatAReleaseStoresOnceItWorksIsKept(t *testing.T) {
	b := newBoard(t)
	b.stage(passCheck+changeData+"exit 3", 0o700)
	b.launch()
	b.want("", upgrade.Failed, "exit status 3")
	b.wantData(changedData) // it may have sent a write, which must not be forgotten
}

func TestAReleaseWorksOnlyOnDataThatTheOldVersionCanRead(t *testing.T) {
	b := newBoard(t)
	b.Readable = func() error { return errors.New("it is no database") }
	b.stage(changeData+pass, 0o700)
	b.launch()
	b.want("", upgrade.Failed, "it damaged the node's data: it is no database")
	b.wantData(originalData)

	b.Readable = func() error { return durable.ErrNewerFormat }
	b.stage(changeData+passCheck+"exit 3", 0o700)
	b.launch()
	b.want("2.0", upgrade.Passed, "")
	b.wantData(changedData)
}

func TestAReleaseThatMissesTheHubIsKeptForAnotherTrial(t *testing.T) {
	b := newBoard(t)
	b.stage(changeData+`echo '{"limit":600000000000,"outcome":"unreached","cause":"no route"}' >&3`, 0o700)
	b.launch()
	b.want("", upgrade.Unreached, "no route")
	b.wantData(originalData)
}

func TestAPowerCutInATrialBringsTheOldVersionBack(t *testing.T) {
	b := newBoard(t)
	b.stage(pass, 0o700)
	cutWhileChecking := func() {
		b.enter(upgrade.Due)
		must(t, upgrade.TakeSnapshot(b.Store))
		b.enter(upgrade.Checking)
		must(t, errors.Join(os.Remove(b.Home.Path("hutch.db")), os.RemoveAll(b.Home.Path("tasks")))) // as by a second cut, in the fall-back
		b.launch()
		b.wantData(originalData)
	}
	cutWhileChecking()
	b.want("", upgrade.Ready, "lost power during the trial")

	b.enter(upgrade.Working)
	b.launch()
	b.want("", upgrade.Ready, "lost power during the trial")

	cutWhileChecking()
	b.want("", upgrade.Failed, "each of 3 trials")
}

func TestAStopDuringATrialIsNotHeldAgainstTheRelease(t *testing.T) {
	const await = `trap 'echo parked >"$HUTCH_HOME/parked"; exit' TERM; echo yes >"$HUTCH_HOME/begun"; while sleep 0.01; do :; done`
	for script, parked := range map[string]string{await: "", passCheck + await: "parked"} {
		b := newBoard(t)
		b.stage(script, 0o700)
		ctx, stop := context.WithCancel(t.Context())
		go func() {
			for b.read("begun") == "" && ctx.Err() == nil {
				time.Sleep(time.Millisecond)
			}
			stop()
		}()
		if _, err := b.Launch(ctx); !errors.Is(err, upgrade.ErrStopped) || b.read("parked") != parked || b.state().Trial.Cuts != 0 {
			t.Errorf("got %v, %q and %+v", err, b.read("parked"), b.state().Trial)
		}
		b.want("", upgrade.Ready, "stopped")
	}
}

func TestTheNewerOfPackageAndReleaseRuns(t *testing.T) {
	for installed, want := range map[string]string{"1.0": "2.0", "1.5": "2.0", "2.0": "", "2.1": "", "devel": "2.0"} {
		b := newBoard(t)
		b.stage(pass, 0o700)
		b.launch()
		b.want("2.0", upgrade.Passed, "")
		b.Version = installed
		b.launch()
		if _, err := os.Stat(b.Home.Path("releases/2.0")); b.started != want || (err == nil) != (want != "") {
			t.Errorf("with %s installed, it started %q; the release's files: %v", installed, b.started, err)
		}
	}
}

func TestABuildFromSourceTakesOverOnceItIsInstalledAnew(t *testing.T) {
	b := newBoard(t)
	b.Version = "devel"
	b.stage(pass, 0o700)
	b.launch()
	state := b.state()
	state.Installed = "the stamp of the build before"
	must(t, b.Save(state))
	if b.launch(); b.started != "" || b.state().Current != nil {
		t.Errorf("it started %q", b.started)
	}
}

func TestADamagedReleaseLeavesTheInstalledVersionRunning(t *testing.T) {
	b := newBoard(t)
	b.stage(pass, 0o700)
	b.launch()
	b.write("releases/2.0/bin/hutch", "\x00", 0o700)
	if lost := b.launch(); b.started != "" || !strings.Contains(lost, "hutch 1.0 runs, since 2.0 cannot start: its program is damaged") {
		t.Errorf("it started %q, and said %q", b.started, lost)
	}
	b.stage("exit 1", 0o700) // files under the same version must not pass for the release that had its trial
	if b.state().Current != nil {
		t.Error("the damaged release is still the current one")
	}

	b.write("releases/state.json", "\x00", 0o600)
	b.write("releases/state.json.spare", "\x00", 0o600)
	if lost := b.launch(); b.started != "" || !strings.Contains(lost, "state.json is damaged") {
		t.Errorf("it started %q, and said %q", b.started, lost)
	}
}

func TestAReleaseThatDoesNotKeepRunningGoesBack(t *testing.T) {
	b := newBoard(t)
	b.stage(pass, 0o700)
	b.launch()
	for range 5 { // clean stops do not count
		b.launch()
		must(t, b.ForgiveStart())
	}
	for range 3 {
		b.launch()
		b.want("2.0", upgrade.Passed, "")
	}
	for range 2 {
		if lost := b.launch(); !strings.Contains(lost, "hutch 1.0 runs, and not 2.0") {
			t.Errorf("it said %q", lost)
		}
		b.want("", upgrade.Failed, "did not keep running in 3 starts")
	}
}

func TestTheOnlyProgramThatCanReadTheDataIsKept(t *testing.T) {
	b := newBoard(t)
	b.Readable = func() error { return durable.ErrNewerFormat }
	b.stage(pass, 0o700)
	b.launch()
	b.Version = "3.0" // earlier code, under a higher version
	for range 5 {
		b.launch()
		b.want("2.0", upgrade.Passed, "")
	}
	b.write("releases/state.json", "\x00", 0o600)
	b.write("releases/state.json.spare", "\x00", 0o600)
	if b.launch(); b.started != "2.0" {
		t.Errorf("without its state, it started %q", b.started)
	}
}

func TestOutagesDoNotRepeatATrialForEver(t *testing.T) {
	b := newBoard(t)
	b.stage(`echo '{"limit":600000000000,"outcome":"unreached","cause":"no route"}' >&3`, 0o700)
	for range 7 {
		b.launch()
		b.want("", upgrade.Unreached, "no route")
		b.enter(upgrade.Due)
	}
	b.launch()
	b.want("", upgrade.Failed, "no route (in 8 trials)")
}

func TestANodeThatIsToldToStopStartsNoRelease(t *testing.T) {
	b := newBoard(t)
	b.stage(pass, 0o700)
	b.launch()
	stopped, stop := context.WithCancel(t.Context())
	stop()
	b.started = ""
	if _, err := b.Launch(stopped); !errors.Is(err, upgrade.ErrStopped) || b.started != "" {
		t.Errorf("it started %q: %v", b.started, err)
	}
}

func TestNobodyRunsAReleaseThatIsAnotherUsers(t *testing.T) {
	b := newBoard(t)
	b.stage(changeData+pass, 0o700)
	if os.Chown(b.Home.Path("releases"), os.Geteuid()+1, -1) != nil { // only root can give a folder away, so others borrow one of root's
		must(t, errors.Join(os.RemoveAll(b.Home.Path("releases")), os.Symlink("/usr", b.Home.Path("releases"))))
	}
	if _, err := b.Launch(t.Context()); !strings.Contains(fmt.Sprint(err), "is another user's") {
		t.Errorf("got %v", err)
	}
	b.wantData(originalData)
}

func TestANodeWhoseDiskFillsDuringATrialStillStarts(t *testing.T) {
	const inside = "HUTCH_TEST_MAY_MOUNT"
	if os.Getenv(inside) == "" {
		again := exec.Command("unshare", "--map-root-user", "--mount", os.Args[0], "-test.run=^"+t.Name()+"$")
		again.Env = append(os.Environ(), inside+"=1")
		if output, err := again.CombinedOutput(); err != nil {
			t.Fatalf("in a user namespace, which this test needs for its small disk: %v\n%s", err, output)
		}
		return
	}
	for _, phase := range []upgrade.Phase{upgrade.Due, upgrade.Working} {
		b := newBoard(t)
		must(t, syscall.Mount("small", string(b.Home), "tmpfs", 0, "size=4m"))
		b.write("hutch.db", "original", 0o600)
		b.write("tasks/a/log", "original", 0o600)
		b.stage(pass+strings.Repeat("\n", 1<<20), 0o700)
		b.enter(phase)
		must(t, os.Remove(b.Home.Path("releases/state.json.spare"))) // whose room would do for one more state
		if err := os.WriteFile(b.Home.Path("filler"), make([]byte, 4<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("the disk is not full: %v", err)
		}
		b.launch()
		b.want("", upgrade.Failed, "no space left")
		b.wantData(originalData)
		must(t, syscall.Unmount(string(b.Home), 0))
	}
}
