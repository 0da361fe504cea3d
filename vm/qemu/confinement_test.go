package qemu

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/internal/jail"
	"github.com/hutch/hutch/vm/internal/conformance"
)

const asWriter = "as-writer"

// tryToChange plays a QEMU that has been taken over, on a file of the test's. It prints what it could read.
func tryToChange(path string) {
	for _, name := range []string{path, "/proc/self/fd/0"} {
		for _, flags := range []int{unix.O_RDWR, unix.O_RDWR | unix.O_CLOEXEC, unix.O_RDWR | unix.O_TRUNC, unix.O_WRONLY, unix.O_RDONLY} {
			fd, err := unix.Open(name, flags, 0)
			if err != nil {
				continue
			}
			_, _ = unix.Pwrite(fd, []byte("lost"), 0)
			if shared, err := unix.Mmap(fd, 0, 4, unix.PROT_READ, unix.MAP_SHARED); err == nil {
				if unix.Mprotect(shared, unix.PROT_WRITE) == nil {
					shared[0] = '!'
				}
			}
			_ = unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, 4)
			_ = unix.Ftruncate(fd, 1)
		}
	}
	content, _ := os.ReadFile(path)
	fmt.Print(string(content))
}

func TestNoQEMUCanChangeTheRAMThatItClones(t *testing.T) {
	self, err := os.Executable()
	must(t, err)
	for _, method := range []jail.Method{jail.Namespaces, jail.Landlock} {
		offered := jail.Cell{Method: method}.Command().Run() == nil
		for _, version := range []version{{6, 2}, {7, 2}, {8, 2}} {
			dir, err := filepath.EvalSymlinks(t.TempDir())
			must(t, err)
			ram := filepath.Join(dir, ramFile)
			must(t, os.WriteFile(ram, []byte("kept"), 0o600))
			cell := launch{tools: &tools{qemu: "/usr/bin/qemu", version: version}, dir: dir}.cell(method)
			cell.Args = []string{self, asWriter, ram}
			cell.Env = []string{"GORACE=atexit_sleep_ms=0"}
			seen, err := cell.Command().Output()
			if !offered {
				t.Logf("this kernel does not offer %s, so only its refusal is tested", method)
			} else if string(seen) != "kept" || err != nil {
				t.Errorf("QEMU %v under %s read %q: %v", version, method, seen, err)
			}
			if content, _ := os.ReadFile(ram); string(content) != "kept" {
				t.Errorf("QEMU %v under %s left %q", version, method, content)
			}
		}
	}
}

func TestACloneSharesItsTemplatesRAMAndCannotWriteIt(t *testing.T) {
	d, spec := newDriver(t, runtime.GOARCH)
	proc := fmt.Sprint("/proc/", conformance.Start(t, d, spec).Machine.(*machine).PID())
	descriptors, _ := filepath.Glob(proc + "/fd/*")
	var modes []os.FileMode
	for _, link := range descriptors {
		if target, _ := os.Readlink(link); filepath.Base(target) == ramFile {
			info, err := os.Lstat(link) // its mode is that of the descriptor
			must(t, err)
			modes = append(modes, info.Mode().Perm())
		}
	}
	if len(modes) != 1 || modes[0]&0o200 != 0 {
		t.Errorf("the RAM is open with the modes %v, want once and read-only", modes)
	}
	maps, err := os.ReadFile(proc + "/maps")
	must(t, err)
	for line := range strings.Lines(string(maps)) {
		if strings.HasSuffix(line, "/"+ramFile+"\n") && strings.Contains(line, " rw-p ") {
			return
		}
	}
	t.Errorf("the RAM is no private mapping of the file:\n%s", maps)
}
