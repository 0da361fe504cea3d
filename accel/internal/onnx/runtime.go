package onnx

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"unsafe"

	"github.com/ebitengine/purego"

	"github.com/hutch/hutch/accel/internal/onnxfile"
	"github.com/hutch/hutch/internal/errno"
)

// Runtime is the loaded library.
type Runtime struct {
	*api
	version                                 version
	env, memory, allocator, quietRunOptions uintptr
	threads                                 int
	providers                               []string // to try, best first

	mu     sync.Mutex // the library logs from threads of its own
	placed []string   // the providers that got a part of the model being loaded
}

// preferred are the providers, best first, as hutch spells them.
var preferred = []string{"tensorrt", "cuda", "xnnpack", "cpu"}

func shortName(provider string) string {
	return strings.ToLower(strings.TrimSuffix(provider, "ExecutionProvider"))
}

// The severities of the library's log.
const (
	verbose = 0
	failure = 3
	fatal   = 4
)

// Open loads the library at path. An empty provider stands for the best one that works.
func Open(path, provider string, threads int) (*Runtime, error) {
	const deviceAllocator, defaultMemory = 0, 0
	table, version, err := loadAPI(path)
	if err != nil {
		return nil, errno.New(syscall.ELIBACC, "ONNX Runtime cannot be loaded: %w (set infer.runtime in hutch.yaml)", err)
	}
	r := &Runtime{api: table, version: version, threads: threads}
	var failures [4]error
	r.env, failures[0] = r.get(createEnvWithCustomLogger, purego.NewCallback(r.log), 0, failure, uintptr(unsafe.Pointer(cString("hutch"))))
	r.memory, failures[1] = r.get(createCPUMemoryInfo, deviceAllocator, defaultMemory)
	r.allocator, failures[2] = r.get(getAllocatorWithDefaultOptions)
	r.quietRunOptions, failures[3] = r.get(createRunOptions)
	if err := errors.Join(failures[:]...); err != nil {
		return nil, err
	}
	available, err := r.available()
	if err := errors.Join(err, r.try(disableTelemetryEvents, r.env), r.try(runOptionsSetLogSeverityLevel, r.quietRunOptions, fatal)); err != nil {
		return nil, err
	}
	r.providers = slices.DeleteFunc(slices.Clone(preferred), func(name string) bool {
		return !slices.Contains(available, name) || name != cmp.Or(provider, name)
	})
	if len(r.providers) == 0 {
		return nil, errno.New(syscall.ENODEV, "%s has no provider %s, only %s (change infer.provider or infer.runtime in hutch.yaml)",
			path, provider, strings.Join(available, ", "))
	}
	return r, nil
}

func (r *Runtime) available() (names []string, err error) {
	var list **byte
	var count int32
	if err := r.try(getAvailableProviders, uintptr(unsafe.Pointer(&list)), uintptr(unsafe.Pointer(&count))); err != nil {
		return nil, err
	}
	for _, name := range unsafe.Slice(list, count) {
		names = append(names, shortName(goString(name)))
	}
	return names, r.try(releaseAvailableProviders, uintptr(unsafe.Pointer(list)), uintptr(count))
}

var placement = regexp.MustCompile(`placed on \[(\w+)\]`)

// log takes the library's messages. They are the only way to learn which provider runs a model: one can start and then take no
// part of it.
func (r *Runtime) log(_ uintptr, severity int32, _, _, _, message *byte) {
	line := goString(message)
	if severity >= failure {
		fmt.Fprintln(os.Stderr, line)
	} else if found := placement.FindStringSubmatch(line); found != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.placed = append(r.placed, shortName(found[1]))
	}
}

// takePlacement names the providers that have been given work since it was last asked.
func (r *Runtime) takePlacement() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	used := slices.DeleteFunc(slices.Clone(preferred), func(name string) bool { return !slices.Contains(r.placed, name) })
	r.placed = nil
	return strings.Join(used, "+")
}

// Load prepares a model on the first provider that takes it. The weights are the files that it may name.
// TensorRT keeps its engines in the folder engines. Without one, it is used only if it was asked for by name.
func (r *Runtime) Load(own []byte, weights map[string][]byte, engines string) (*Session, error) {
	model, err := r.link(own, weights)
	if err != nil {
		return nil, err
	}
	for _, provider := range r.providers {
		if provider == "tensorrt" && engines == "" && len(r.providers) > 1 {
			continue
		}
		var handle uintptr
		handle, err = r.createSession(model, provider, engines)
		placed := r.takePlacement() // after a failure too, so that the next provider starts afresh
		if err == nil {
			return r.newSession(handle, cmp.Or(placed, provider))
		}
	}
	return nil, err
}

func (r *Runtime) createSession(model onnxfile.Linked, provider, engines string) (uintptr, error) {
	options, err := r.get(createSessionOptions)
	if err != nil {
		return 0, err
	}
	defer r.do(releaseSessionOptions, options)
	if err := errors.Join(
		r.try(setIntraOpNumThreads, options, uintptr(r.threads)),
		r.try(setSessionLogSeverityLevel, options, verbose),
		// Threads that spin after a call would burn power, and hold up the VM that waits for the answer.
		r.configure(options, "session.force_spinning_stop", "1"),
		r.addProvider(options, provider, engines),
	); err != nil {
		return 0, errno.New(syscall.ENODEV, "the provider %s does not start: %w", provider, err)
	}
	if err := r.addFiles(options, model.Files); err != nil {
		return 0, err
	}
	handle, err := r.get(createSessionFromArray, r.env, uintptr(unsafe.Pointer(unsafe.SliceData(model.Model))), uintptr(len(model.Model)), options)
	return handle, r.explainRefusal(err)
}

func (r *Runtime) configure(options uintptr, key, value string) error {
	return r.try(addSessionConfigEntry, options, uintptr(unsafe.Pointer(cString(key))), uintptr(unsafe.Pointer(cString(value))))
}
