package accel

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"

	"github.com/hutch/hutch/accel/internal/ipc"
	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/internal/errno"
	"github.com/hutch/hutch/internal/jail"
)

// Launch is how a process that runs models is started. A change to it replaces the process.
type Launch struct {
	Owner    string // whose calls it serves; empty while a model is tried
	Assets   string // the folder of hutch-infer
	Runtime  string // ONNX Runtime's library; empty to look for one
	Provider string // empty for the best that works
	Vaccel   string // libvaccel; empty to look for one
	Engines  string // the folder in which TensorRT's engines are kept
	Plugins  []string
	Llama    string   // llama-server; empty to look for one
	Devices  []string // patterns, beside those of the usual accelerators
	Threads  int
}

func (l Launch) equal(other Launch) bool { return reflect.DeepEqual(l, other) }

// libraries holds the paths of the back ends. One that was not found is empty.
type libraries struct{ runtime, vaccel string }

// libraryFolders are patterns, best first. What the owner has installed, which may use a GPU, comes before hutch's own copy.
func (l Launch) libraryFolders() []string {
	return []string{"/usr/local/lib", "/usr/local/lib/*-linux-gnu", escapeGlob(l.Assets), "/usr/lib/*-linux-gnu", "/usr/lib", "/usr/lib64"}
}

func (l Launch) libraries() libraries {
	find := func(name string) string {
		for _, folder := range l.libraryFolders() {
			if found, _ := filepath.Glob(filepath.Join(folder, name+".so*")); len(found) > 0 {
				return found[0]
			}
		}
		return ""
	}
	return libraries{cmp.Or(l.Runtime, find("libonnxruntime")), cmp.Or(l.Vaccel, find("libvaccel"))}
}

var escapeGlob = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace

func (l libraries) missing(format string) error {
	path, what, remedy := l.runtime, "ONNX Runtime", "install libonnxruntime, or run make onnxruntime, or set infer.runtime in hutch.yaml"
	if format != model.ONNX {
		path, what, remedy = l.vaccel, "libvaccel, which runs "+format+" models,", "install vAccel 0.8, or set infer.vaccel in hutch.yaml"
	}
	if path == "" {
		return errno.New(syscall.ELIBACC, "%s is not installed (%s)", what, remedy)
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return errno.New(syscall.ELIBACC, "%s is not at %s (%s)", what, path, remedy)
	}
	return nil
}

// nvidiaDevices are those of a GPU on PCIe, and of a Jetson's.
var nvidiaDevices = []string{"/dev/nvidia*", "/dev/nvhost-*", "/dev/nvgpu", "/dev/nvmap", "/dev/host1x-fence"}

// otherDevices are the render nodes of any GPU, and a Coral on PCIe.
var otherDevices = []string{"/dev/dri/renderD*", "/dev/apex_*"}

// hardwareCell lets a program use the accelerators, and the libraries that the owner has installed for them.
func (l Launch) hardwareCell(method jail.Method, args ...string) jail.Cell {
	return jail.Cell{
		Method: method, Args: args, Hardware: true, NameThreads: len(existingPaths(nvidiaDevices...)) > 0,
		Readable:  existingPaths("/usr/local/lib/*.so*", "/usr/local/lib/*-linux-gnu", "/usr/local/cuda*"),
		Writeable: existingPaths(slices.Concat(nvidiaDevices, otherDevices, l.Devices)...),
	}
}

// cell lets the worker see its libraries and the accelerators, and of the node's files only its owner's engines.
func (l Launch) cell(method jail.Method, found libraries) (jail.Cell, error) {
	program, err := filepath.EvalSymlinks(filepath.Join(l.Assets, "hutch-infer"))
	if err != nil {
		return jail.Cell{}, errno.New(syscall.ELIBACC, "the inference worker is missing: %w (run make build, or install hutch again)", err)
	}
	setup, _ := json.Marshal(ipc.Setup{Runtime: found.runtime, Provider: l.Provider, Threads: l.Threads, Vaccel: found.vaccel})
	cell := l.hardwareCell(method, program, string(setup))
	var patterns, folders []string
	for _, library := range append([]string{found.runtime, found.vaccel}, l.Plugins...) {
		if folder := filepath.Dir(library); filepath.IsAbs(library) && !slices.Contains(folders, folder) {
			folders = append(folders, folder)
			if !strings.HasPrefix(folder+"/", "/usr/lib/") {
				patterns = append(patterns, escapeGlob(folder)+"/lib*.so*") // not the folder itself, which may be the node's
			}
		}
		patterns = append(patterns, escapeGlob(library))
	}
	cell.Readable = append(cell.Readable, existingPaths(patterns...)...)
	if engines := l.engineCache(found); engines.dir != "" {
		if err := os.MkdirAll(engines.dir, 0o700); err != nil {
			return jail.Cell{}, err
		}
		cell.Readable = append(cell.Readable, engines.dir)
		if engines.inCall {
			cell.Writeable = append(cell.Writeable, engines.dir)
		}
	}
	cell.Env = []string{"LD_LIBRARY_PATH=" + strings.Join(folders, ":"), "VACCEL_BOOTSTRAP_ENABLED=0"}
	if len(l.Plugins) > 0 {
		cell.Env = append(cell.Env, "VACCEL_PLUGINS="+strings.Join(l.Plugins, ":"))
	}
	if found.vaccel != "" {
		cell.Scratch = "/run/user" // libvaccel always keeps its files there
	}
	return cell, nil
}

// existingPaths lists, once each, the files that can be opened.
func existingPaths(patterns ...string) (paths []string) {
	for _, pattern := range patterns {
		found, _ := filepath.Glob(pattern)
		paths = append(paths, slices.DeleteFunc(found, func(path string) bool {
			_, err := os.Stat(path)
			return err != nil
		})...)
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// privateMemory is a process's resident memory without its shared pages. Libraries do not count, since the kernel can drop them.
func privateMemory(pid int) int64 {
	// This runs at the end of every call, and os.ReadFile would make three times as many system calls.
	fd, err := syscall.Open(fmt.Sprintf("/proc/%d/statm", pid), syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer syscall.Close(fd)
	var line [128]byte
	length, _ := syscall.Read(fd, line[:])
	var size, pages, shared int64
	_, _ = fmt.Sscan(string(line[:max(length, 0)]), &size, &pages, &shared)
	return (pages - shared) * int64(os.Getpagesize())
}
