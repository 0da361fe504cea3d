package jail

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

// reportThreadNames does what cuInit does: it starts a thread, and names it through /proc from another.
func reportThreadNames() {
	started := make(chan int)
	go func() {
		runtime.LockOSThread()
		started <- unix.Gettid()
		select {}
	}()
	comm := fmt.Sprintf("/proc/self/task/%d/comm", <-started)
	if os.WriteFile(comm, []byte("cuda-EvtHandlr"), 0o666) == nil {
		fmt.Print(string(must(os.ReadFile(comm))))
	}
	// This file is the program's own, so the open fails only if the rest of /proc is read-only.
	if _, err := unix.Open("/proc/self/oom_score_adj", unix.O_WRONLY, 0); err == nil {
		fmt.Println("the rest is writeable")
	}
	if _, err := os.ReadFile("/proc/sys/vm/mmap_min_addr"); err == nil {
		fmt.Println("read mmap_min_addr")
	}
}

func TestAGPUDriverCanNameItsThreads(t *testing.T) {
	eachMethod(t, func(t *testing.T, method Method) {
		for allowed, want := range map[bool]string{false: "read mmap_min_addr\n", true: "cuda-EvtHandlr\nread mmap_min_addr\n"} {
			got, err := run(Cell{Method: method, Args: []string{self(), "as-driver"}, Hardware: true, NameThreads: allowed}.Command())
			if method == Namespaces && procIsCovered() {
				want = "" // the kernel gives the cell no /proc
			}
			if got != want || err != nil {
				t.Errorf("with NameThreads %v: got %q (%v), want %q", allowed, got, err, want)
			}
		}
	})
}

// procIsCovered reports whether a container has mounted something over a part of /proc.
func procIsCovered() bool {
	var status unix.Statx_t
	check(unix.Statx(unix.AT_FDCWD, "/proc/sys", 0, 0, &status))
	return status.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}

func reportReadable(paths []string) {
	for _, path := range paths {
		if _, err := unix.Open(path, unix.O_RDONLY, 0); err == nil {
			fmt.Print(filepath.Base(path), "; ")
		}
	}
}

func TestALibraryIsFoundThroughItsLinks(t *testing.T) {
	eachMethod(t, func(t *testing.T, method Method) {
		dir := must(filepath.EvalSymlinks(t.TempDir()))
		for _, folder := range []string{"lib", "alternatives", "opt/blas-1"} {
			check(os.MkdirAll(filepath.Join(dir, folder), 0o755))
		}
		check(errors.Join(
			os.WriteFile(dir+"/opt/blas-1/libopenblas.so", nil, 0o600),
			os.WriteFile(dir+"/opt/blas-1/hidden", nil, 0o600),
			os.Symlink("blas-1", dir+"/opt/blas"),
			os.Symlink("libopenblas.so", dir+"/opt/blas-1/libblas.so"),
			os.Symlink("../opt/blas/libblas.so", dir+"/alternatives/blas"),
			os.Symlink(dir+"/alternatives/blas", dir+"/lib/libblas.so.3"),
			os.Symlink(dir+"/opt/blas-1/hidden", dir+"/lib/other"),
		))
		got, err := run(Cell{
			Method: method, Args: []string{self(), "as-loader", dir + "/lib/libblas.so.3", dir + "/lib/other", dir + "/opt/blas/hidden"},
			Readable: []string{dir + "/lib", dir + "/alternatives", dir + "/alternatives/blas"},
		}.Command())
		if want := "libblas.so.3; "; got != want || err != nil {
			t.Errorf("opened: %s(%v), want: %s", got, err, want)
		}
	})
}

func TestTheSystemsAlternativesAreFound(t *testing.T) {
	var links []string
	want := ""
	libraries := append(must(filepath.Glob("/usr/lib/*-linux-gnu/*.so*")), must(filepath.Glob("/usr/share/man/man1/awk.1*"))...)
	for _, path := range libraries {
		target, _ := os.Readlink(path)
		if _, err := os.Stat(path); err == nil && filepath.Dir(target) == alternatives {
			links, want = append(links, path), want+filepath.Base(path)+"; "
		}
	}
	if len(links) == 0 {
		t.Skip("this system has no link through " + alternatives)
	}
	eachMethod(t, func(t *testing.T, method Method) {
		got, err := run(Cell{Method: method, Args: append([]string{self(), "as-loader"}, links...), Hardware: true}.Command())
		if got != want || err != nil {
			t.Errorf("opened: %s(%v), want: %s", got, err, want)
		}
	})
}

// reportChanges does what TensorRT does with its cache.
func reportChanges(dir string) {
	for _, name := range []string{"readable", "writeable"} {
		folder := filepath.Join(dir, name, "model")
		if errors.Join(os.Mkdir(folder, 0o700), os.WriteFile(folder+"/engine", nil, 0o600), os.Remove(folder+"/engine")) == nil {
			fmt.Print(name, "; ")
		}
	}
}

func TestFilesCanBeMadeOnlyInAWriteableFolder(t *testing.T) {
	eachMethod(t, func(t *testing.T, method Method) {
		dir := must(filepath.EvalSymlinks(t.TempDir()))
		check(errors.Join(os.Mkdir(dir+"/readable", 0o700), os.Mkdir(dir+"/writeable", 0o700)))
		got, err := run(Cell{
			Method: method, Args: []string{self(), "as-builder", dir}, Readable: []string{dir + "/readable"}, Writeable: []string{dir + "/writeable"},
		}.Command())
		if left := must(os.ReadDir(dir + "/readable")); got != "writeable; " || err != nil || len(left) > 0 {
			t.Errorf("changed: %s(%v), and the readable folder holds %v", got, err, left)
		}
	})
}
