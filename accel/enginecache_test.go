package accel

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/accel/internal/ipc"
	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/accel/tensor"
)

// init lets the test binary play a hutch-infer that has a GPU.
func init() {
	var setup ipc.Setup
	if len(os.Args) == 2 && filepath.IsAbs(os.Args[0]) && json.Unmarshal([]byte(os.Args[1]), &setup) == nil {
		serveAsGPUWorker()
	}
}

// serveAsGPUWorker takes a model's file as its orders. With the provider it reports what TensorRT did with the folder.
func serveAsGPUWorker() {
	node := must(ipc.Inherited())
	for {
		var request ipc.Request
		file := must(node.ReceiveHead(&request))
		must(node.ReceiveData(request.Inputs, math.MaxInt64, nil))
		var reply ipc.Reply
		if request.Op == ipc.Load {
			reply = loadOnFakeGPU(string(must(io.ReadAll(io.NewSectionReader(file, 0, 16)))), request.Model.Engines)
		}
		check(node.Send(reply, nil, nil))
	}
}

func loadOnFakeGPU(orders, folder string) ipc.Reply {
	signature := &ipc.Signature{Provider: "cuda", Inputs: []tensor.Tensor{{Name: "x", Type: tensor.Float32, Shape: []int64{1, 2}}}}
	engine, err := os.ReadFile(folder + "/engine")
	switch {
	case orders == "dynamic" && folder == "":
		signature.Inputs[0].Shape[0] = -1
	case folder == "":
	case err == nil:
		signature.Provider = fmt.Sprintf("tensorrt read %s, can write: %v", engine, os.WriteFile(folder+"/engine", engine, 0o600) == nil)
	default:
		check(errors.Join(os.MkdirAll(folder, 0o700), os.WriteFile(folder+"/engine", []byte(orders), 0o600)))
		signature.Provider = "tensorrt built"
		switch orders {
		case "failing":
			return ipc.Reply{Error: "no tactic fits"}
		case "endless":
			time.Sleep(time.Hour)
		}
	}
	return ipc.Reply{Signature: signature}
}

// gpuBoard has the real jail around a fake worker.
type gpuBoard struct {
	*Engine
	t       *testing.T
	dir     string
	options Options
}

func newGPUBoard(t *testing.T) *gpuBoard {
	t.Parallel()
	dir := must(filepath.EvalSymlinks(t.TempDir()))
	check(errors.Join(os.Symlink(must(os.Executable()), dir+"/hutch-infer"),
		os.WriteFile(dir+"/libonnxruntime.so", nil, 0o600), os.WriteFile(dir+"/libonnxruntime_providers_tensorrt.so", nil, 0o600)))
	b := &gpuBoard{new(Engine), t, dir, Options{
		Launch: Launch{Assets: dir, Runtime: dir + "/libonnxruntime.so", Engines: dir + "/engines"},
		Memory: 1 << 30, MaxCall: 1 << 20, Idle: time.Hour, Timeout: waitLimit,
	}}
	t.Cleanup(func() { b.Close() })
	return b
}

func (b *gpuBoard) model(name string) *model.Model {
	file := filepath.Join(b.dir, name+".onnx")
	if _, err := os.Stat(file); err != nil {
		check(os.WriteFile(file, []byte(name), 0o600))
	}
	return must(model.NewRegistry(b.dir).Get(model.Declared{name: {File: file, Format: model.ONNX}}, name))
}

func (b *gpuBoard) load(owner, name string) (provider string) {
	options := b.options
	options.Owner = owner
	return must(b.Do(b.t.Context(), new(Account), options, b.model(name), nil, Call{Op: Describe})).Signature.Provider
}

// loadAndWait also waits for any build that the call starts.
func (b *gpuBoard) loadAndWait(owner, name string) (provider string) {
	defer b.builder.running.Wait()
	return b.load(owner, name)
}

func (b *gpuBoard) engines() []string { return must(filepath.Glob(b.options.Engines + "/*/*/engine")) }

func TestCUDARunsAModelUntilItsEngineIsBuilt(t *testing.T) {
	b := newGPUBoard(t)
	equal(t, "at add", must(b.Try(t.Context(), b.options, b.model("cats"))).Signature.Provider, "cuda")
	equal(t, "processes after add", len(b.PIDs()), 0)
	equal(t, "at first", b.loadAndWait("ann", "cats"), "cuda")
	equal(t, "once built", b.loadAndWait("ann", "cats"), "tensorrt read cats, can write: false")
	equal(t, "other weights", b.loadAndWait("ann", "dogs"), "cuda")

	b.options.Idle = 0
	equal(t, "for another owner", b.loadAndWait("bob", "cats"), "cuda")
	equal(t, "built although the worker had ended", b.loadAndWait("bob", "cats"), "tensorrt read cats, can write: false")
	b.Close()
	b.Engine = new(Engine)
	equal(t, "after a restart", b.loadAndWait("ann", "dogs"), "tensorrt read dogs, can write: false")
	equal(t, "engines", len(b.engines()), 3)

	PruneEngines(b.options.Engines, func(digest string) bool { return digest == b.model("dogs").Digest })
	equal(t, "engines once cats has gone", len(b.engines()), 1)
	check(os.WriteFile(b.options.Runtime, []byte("newer"), 0o600))
	equal(t, "with a new runtime", b.loadAndWait("ann", "dogs"), "cuda")
	equal(t, "built again", b.loadAndWait("ann", "dogs"), "tensorrt read dogs, can write: false")
	equal(t, "processes", len(b.PIDs()), 0)
}

func TestAnEngineIsBuiltAgainForANewTensorRTBesideTheRuntime(t *testing.T) {
	b := newGPUBoard(t)
	b.options.Assets = t.TempDir()
	check(os.WriteFile(b.dir+"/libnvinfer.so.10", nil, 0o600))
	before := b.builderFolder("ann", "cats")
	check(os.WriteFile(b.dir+"/libnvinfer.so.10", []byte("newer"), 0o600))
	equal(t, "it has the same folder", b.builderFolder("ann", "cats") == before, false)
}

func TestAModelWithoutAnEngineStaysOnCUDA(t *testing.T) {
	b := newGPUBoard(t)
	b.options.Idle = 0
	for _, name := range []string{"dynamic", "failing", "failing"} {
		equal(t, name, b.loadAndWait("ann", name), "cuda")
	}
	equal(t, "engines", len(b.engines()), 0)
	equal(t, "builds", len(b.builder.tried), 1)
	equal(t, "a failed build is repeated at once", b.builder.begin(b.builderFolder("ann", "failing")), false)

	b.options.Provider = "cuda"
	b.loadAndWait("ann", "cats")
	equal(t, "builds once CUDA is asked for", len(b.builder.tried), 1)
}

func (b *gpuBoard) builderFolder(owner, name string) string {
	launch := b.options.Launch
	launch.Owner = owner
	return launch.engineCache(launch.libraries()).path(b.model(name))
}

func TestABuildHoldsUpNoCallAndGivesWay(t *testing.T) {
	b := newGPUBoard(t)
	b.load("ann", "endless")
	eventually(t, "the build is under way", func() bool { return len(b.engines()) == 1 })
	equal(t, "a call meanwhile", b.load("ann", "endless")+" "+b.load("ann", "cats"), "cuda cuda")
	equal(t, "processes that the governor sees", len(b.PIDs()), 2)

	large := *b.model("dynamic")
	large.Bytes = b.options.Memory / 2
	must(b.Do(t.Context(), new(Account), b.options, &large, nil, Call{Op: Describe}))
	b.builder.running.Wait()
	equal(t, "half-built engines", len(b.engines()), 0)
}

func TestTensorRTByNameBuildsInItsOwnersFolder(t *testing.T) {
	b := newGPUBoard(t)
	b.options.Provider, b.options.Idle = "tensorrt", 0
	equal(t, "at first", b.load("ann", "dynamic"), "tensorrt built")
	equal(t, "in the next worker", b.load("ann", "dynamic"), "tensorrt read dynamic, can write: true")
	anns := b.engines()[0]
	equal(t, "for another owner", b.load("bob", "dynamic"), "tensorrt built")
	b.options.Owner = "bob"
	cell := must(b.options.cell(must(confinement()), b.options.libraries()))
	for _, path := range append(cell.Readable, cell.Writeable...) {
		equal(t, path+" holds Ann's engine", strings.HasPrefix(anns, path), false)
	}
	b.options.Provider = ""
	equal(t, "under auto", b.loadAndWait("ann", "dynamic"), "cuda")
}

func TestTheOldestEnginesMakeRoom(t *testing.T) {
	root, outside := t.TempDir(), t.TempDir()
	check(os.WriteFile(outside+"/kept", make([]byte, 1<<20), 0o600))
	for age, name := range []string{"ann/sha256-1.a.auto", "bob/sha256-2.a.auto", "ann/sha256-3.a.auto"} {
		folder, built := filepath.Join(root, name), time.Now().Add(-time.Duration(age)*time.Hour)
		check(errors.Join(os.MkdirAll(folder, 0o700), os.WriteFile(folder+"/engine", make([]byte, 100<<10), 0o600),
			os.Symlink(outside, folder+"/link"), os.Chtimes(folder, built, built)))
	}
	pruneEngines(root, anyDigest, 250<<10)
	left := strings.ReplaceAll(fmt.Sprint(must(filepath.Glob(root+"/*/*"))), root, "")
	equal(t, "left", left, "[/ann/sha256-1.a.auto /bob/sha256-2.a.auto]")
	must(os.Stat(outside + "/kept"))
}

func TestNothingIsPrunedWithoutAFolderForEngines(t *testing.T) {
	PruneEngines("", func(name string) bool {
		t.Fatalf("it looked at %s", name) // before anything is removed
		return true
	})
}
