package jail

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// TestMain lets the test binary also play the confined program and its parent.
func TestMain(m *testing.M) {
	switch role := append(os.Args, "")[1]; role {
	case "as-prisoner":
		reportAllowed(os.Args[2])
	case "as-driver":
		reportThreadNames()
	case "as-loader":
		reportReadable(os.Args[2:])
	case "as-builder":
		reportChanges(os.Args[2])
	case "as-reopener":
		reportReopened()
	case "as-server":
		serveOnce(os.Args[2], os.Args[3])
	case "as-sleeper":
		_ = unix.Prctl(unix.PR_SET_PDEATHSIG, 0, 0, 0, 0)
		fmt.Println("asleep")
		_, _ = io.Copy(io.Discard, os.Stdin)
		fmt.Println("outlived its parent")
	case "as-parent":
		cmd := Cell{Method: Method(os.Args[2]), Args: []string{self(), "as-sleeper"}}.Command()
		cmd.Stdin, cmd.Stdout = os.Stdin, os.Stdout
		ended := make(chan error)
		check(Start(cmd, func(err error) { ended <- err }))
		check(<-ended)
	default:
		os.Exit(m.Run())
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func self() string { return must(filepath.EvalSymlinks(must(os.Executable()))) }

// reportAllowed tries things on the test's own files and process, and prints those that work.
func reportAllowed(dir string) {
	try := func(what string, err error) {
		if err == nil {
			fmt.Print(what, "; ")
		}
	}
	open := func(path string, flags int) error {
		_, err := unix.Open(path, flags, 0o600)
		return err
	}
	for _, name := range []string{"hidden", "readable", "writeable"} {
		path := filepath.Join(dir, name)
		try("read "+name, open(path, unix.O_RDONLY))
		try("write "+name, open(path, unix.O_WRONLY))
		if name != "writeable" {
			try("empty "+name, open(path, unix.O_RDONLY|unix.O_TRUNC))
			try("empty "+name, open(path, unix.O_ACCMODE|unix.O_TRUNC))
			_, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_TRUNC})
			try("empty "+name, err)
			try("truncate "+name, unix.Truncate(path, 0))
		}
		try("chmod "+name, unix.Chmod(path, 0o777))
		try("remove "+name, unix.Unlink(path))
	}
	try("create", open(filepath.Join(dir, "new"), unix.O_WRONLY|unix.O_CREAT))
	for _, family := range []int{unix.AF_UNIX, unix.AF_INET} {
		_, err := unix.Socket(family, unix.SOCK_STREAM, 0)
		try("socket", err)
	}
	_, err := net.Dial("unix", filepath.Join(dir, "socket"))
	try("connect", err)
	try("signal", unix.Kill(os.Getpid(), 0))
	if len(os.Environ()) > 0 {
		try("environment", nil)
	}
	try("read cpuinfo", open("/proc/cpuinfo", unix.O_RDONLY))
}

// run keeps messages apart from output: the race detector complains where there is no /proc.
func run(cmd *exec.Cmd) (string, error) {
	var output, messages strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &messages
	ended := make(chan error)
	err := Start(cmd, func(err error) { ended <- err })
	if err == nil {
		err = <-ended
	}
	if err != nil {
		err = fmt.Errorf("%w: %s", err, &messages)
	}
	return output.String(), err
}

// eachMethod runs a test under the methods that the kernel offers. Under the others, nothing may start.
func eachMethod(t *testing.T, test func(*testing.T, Method)) {
	must(Choose())
	for _, method := range []Method{Namespaces, Landlock} {
		t.Run(string(method), func(t *testing.T) {
			t.Parallel()
			_, missing := run(Cell{Method: method}.Command())
			if missing == nil {
				test(t, method)
				return
			}
			t.Logf("this kernel does not offer it, so only its refusal is tested: %v", missing)
			if output, err := run(Cell{Method: method, Args: []string{self(), "as-sleeper"}}.Command()); err == nil || strings.Contains(output, "asleep") {
				t.Errorf("the program ran unconfined: %s", output)
			}
		})
	}
}

func TestAProgramGetsOnlyItsCell(t *testing.T) {
	eachMethod(t, func(t *testing.T, method Method) {
		dir := must(filepath.EvalSymlinks(t.TempDir()))
		hidden, readable, writeable := filepath.Join(dir, "hidden"), filepath.Join(dir, "readable"), filepath.Join(dir, "writeable")
		for _, path := range []string{hidden, readable, writeable} {
			check(os.WriteFile(path, []byte("kept"), 0o600))
		}
		cell := Cell{Method: method, Args: []string{self(), "as-prisoner", dir}, Readable: []string{readable}, Writeable: []string{writeable}}
		allowed, err := run(cell.Command())
		if want := "read readable; read writeable; write writeable; "; allowed != want || err != nil {
			t.Errorf("allowed: %s(%v), want: %s", allowed, err, want)
		}
		if got := string(must(os.ReadFile(hidden))) + string(must(os.ReadFile(readable))); got != "keptkept" {
			t.Errorf("the files hold %q", got)
		}

		output, err := run(Cell{Method: method, Args: []string{self(), "as-sleeper"}, Readable: []string{filepath.Join(dir, "missing")}}.Command())
		if output != "" || !strings.Contains(fmt.Sprint(err), "missing") {
			t.Errorf("a cell with a missing file gave %q, %v", output, err)
		}
	})
}

func TestAViewOfTheHardwareOpensNothingElse(t *testing.T) {
	eachMethod(t, func(t *testing.T, method Method) {
		dir := must(filepath.EvalSymlinks(must(os.MkdirTemp("", "jail")))) // short enough for a socket
		defer os.RemoveAll(dir)
		check(os.WriteFile(dir+"/hidden", nil, 0o600))
		defer must(net.Listen("unix", dir+"/socket")).Close()
		allowed, err := run(Cell{Method: method, Args: []string{self(), "as-prisoner", dir}, Hardware: true, Env: []string{"A=1"}}.Command())
		if want := map[Method]string{Namespaces: "socket; "}[method] + "environment; read cpuinfo; "; allowed != want || err != nil {
			t.Errorf("allowed: %s(%v), want: %s", allowed, err, want)
		}
	})
}

func TestAProgramDiesWithItsParent(t *testing.T) {
	eachMethod(t, func(t *testing.T, method Method) {
		input, keptOpen, inErr := os.Pipe()
		output, written, outErr := os.Pipe()
		check(errors.Join(inErr, outErr))
		defer keptOpen.Close()
		defer output.Close()
		parent := exec.Command(self(), "as-parent", string(method))
		parent.Stdin, parent.Stdout = input, written
		check(errors.Join(parent.Start(), input.Close(), written.Close()))
		lines := bufio.NewReader(output)
		first, _ := lines.ReadString('\n')
		check(parent.Process.Kill())
		_ = parent.Wait()
		keptOpen.Close() // wakes a survivor
		if got := first + string(must(io.ReadAll(lines))); got != "asleep\n" {
			t.Errorf("got %q", got)
		}
	})
}
