package accel

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/hutch/hutch/accel/internal/onnx"
	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/accel/tensor"
	"github.com/hutch/hutch/internal/jail"
)

var pair = tensor.FromFloats([]float32{1, 2}, 1, 2)

func (b *board) wantSums() {
	b.t.Helper()
	answer := must(b.call("sums", Call{Op: Tensors, Inputs: []tensor.Tensor{pair, pair}}))
	equal(b.t, "sum", fmt.Sprint(answer.Outputs[0].Floats()), "[2 4]")
}

func fill(count uint64) Call {
	return Call{Op: Tensors, Inputs: []tensor.Tensor{{Type: tensor.Int64, Shape: []int64{1}, Data: binary.LittleEndian.AppendUint64(nil, count)}}}
}

func TestOutputsEqualThoseOfTheRuntimeCalledDirectly(t *testing.T) {
	b := newBoard(t)
	values := make([]float32, 3*48*96)
	for i := range values {
		values[i] = rand.Float32()*2 - 1
	}
	input := tensor.FromFloats(values, 1, 3, 48, 96)
	input.Name = "x"
	session := must(must(onnx.Open(b.options.Runtime, "cpu", 1)).Load(must(os.ReadFile(b.declared["line"].File)), nil, ""))
	defer session.Close()
	want := must(session.Run([]tensor.Tensor{input}, []string{session.Signature().Outputs[0].Name}))[0]

	answer := must(b.call("line", Call{Op: Tensors, Inputs: []tensor.Tensor{input}}))
	equal(t, "shape", answer.Outputs[0].String(), "FP32[1 12 6625]")
	equal(t, "the same bytes", bytes.Equal(answer.Outputs[0].Data, want.Data), true)
	equal(t, "it was metered", answer.CPU > 0 && answer.Took > 0, true)
	equal(t, "provider", answer.Signature.Provider, "cpu")

	equal(t, "a page", must(b.call("page", Call{Op: Classify, Picture: pagePicture})).Result.Text, firstLine+"\n"+secondLine)
	equal(t, "copies, for two names of one file and a detector", len(b.pool.alive()[0].program.(*worker).models), 2)
}

func TestTheWorkerIsStartedOnDemandAndAgainAfterACrash(t *testing.T) {
	b := newBoard(t)
	equal(t, "a worker before any call", b.PID(), 0)
	b.wantSums()
	crashed := b.PID()
	check(syscall.Kill(crashed, syscall.SIGKILL))
	b.wantSums()
	stuck := b.PID()
	equal(t, "it is another", stuck != crashed && stuck != 0, true)

	check(syscall.Kill(stuck, syscall.SIGSTOP))
	eventually(t, "it has stopped", func() bool {
		return bytes.Contains(must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", stuck))), []byte(") T "))
	})
	b.options.Timeout = time.Millisecond
	_, err := b.call("sums", Call{Op: Tensors, Inputs: []tensor.Tensor{pair, pair}})
	failsWith(t, err, syscall.ETIMEDOUT, "infer.timeout")

	b.options.Timeout = waitLimit
	b.wantSums()
	last := b.PID()
	b.options.Idle = 10 * time.Millisecond
	b.wantSums()
	eventually(t, "the idle worker has ended", func() bool { return b.PID() == 0 && syscall.Kill(last, 0) != nil })
}

func TestTheWorkerIsConfined(t *testing.T) {
	b := newBoard(t)
	folder := must(filepath.EvalSymlinks(t.TempDir()))
	secrets, library := folder+"/secrets.json", folder+"/libonnxruntime.so"
	check(cmp.Or(os.WriteFile(secrets, nil, 0o600), os.Symlink(b.options.Runtime, library)))
	b.options.Runtime = library
	b.wantSums()
	proc := fmt.Sprint("/proc/", b.PID())
	if status := string(must(os.ReadFile(proc + "/status"))); !strings.Contains(status, "Seccomp:\t2") || !strings.Contains(status, "NoNewPrivs:\t1") {
		t.Errorf("its status:\n%s", status)
	}
	method := must(confinement())
	for _, path := range must(b.options.cell(method, b.options.libraries())).Readable {
		equal(t, path+" holds the secrets", strings.HasPrefix(secrets, path), false)
	}
	if method == jail.Namespaces {
		must(os.Stat(proc + "/root" + library))
		_, err := os.Stat(proc + "/root" + secrets)
		equal(t, "the file beside its library is hidden", os.IsNotExist(err), true)
		equal(t, "it shares the network", must(os.Readlink(proc+"/ns/net")) == must(os.Readlink("/proc/self/ns/net")), false)
	}
}

func TestModelsStayWithinTheirMemory(t *testing.T) {
	b := newBoard(t)
	b.options.Memory, b.options.MaxCall = 96<<20, 1<<20
	b.wantSums()
	_, err := b.call("fill", fill(32<<20))
	failsWith(t, err, syscall.ENOMEM, "infer.memory")
	_, err = b.call("fill", fill(1<<20))
	failsWith(t, err, syscall.E2BIG, "limits.infer_call")
	equal(t, "ones", fmt.Sprint(must(b.call("fill", fill(2))).Outputs[0].Floats()), "[1 1]")

	// A model that may need all the memory displaces the others.
	large := *must(b.models.Get(b.declared, "sums"))
	large.Bytes = b.options.Memory / 2
	worker := b.PID()
	must(b.Do(t.Context(), new(Account), b.options, &large, nil, Call{Op: Describe}))
	equal(t, "providers", b.Provider(&large)+"/"+b.Provider(must(b.models.Get(b.declared, "fill"))), "cpu/")
	equal(t, "worker", b.PID(), worker)
}

func TestOwnersShareNoWorkerAndOneLimit(t *testing.T) {
	b := newBoard(t)
	as := func(owner string) []int {
		b.options.Owner = owner
		b.wantSums()
		return b.PIDs()
	}
	ann := as("ann")[0]
	both := as("bob")
	equal(t, "workers", len(both), 2)
	equal(t, "ann has hers again", fmt.Sprint(as("ann")), fmt.Sprint([]int{both[1], ann}))

	// A model that may need all the memory ends the other owner's idle worker.
	large := *must(b.models.Get(b.declared, "fill"))
	large.Bytes = b.options.Memory / 2
	must(b.Do(t.Context(), new(Account), b.options, &large, nil, Call{Op: Describe}))
	equal(t, "workers", fmt.Sprint(b.PIDs()), fmt.Sprint([]int{ann}))
}

func TestACallWaitsForTheMemoryOfABusyProcess(t *testing.T) {
	b := newBoard(t)
	b.wantSums()
	busy := b.pool.take(b.options.Launch, "")
	busy.reserved = b.options.Memory
	b.options.Owner = "bob"
	done := make(chan struct{})
	go func() {
		defer close(done)
		b.wantSums()
	}()
	eventually(t, "the call waits", func() bool {
		b.pool.mu.Lock()
		defer b.pool.mu.Unlock()
		return b.pool.waiting == 1
	})
	b.pool.release(busy, time.Hour)
	<-done
	equal(t, "the other process has made room", busy.hasExited(), true)
}

func TestWhatIsMissingIsNamed(t *testing.T) {
	b := newBoard(t)
	good := b.options
	b.declared["cat"] = model.Settings{File: b.declared["sums"].File, Format: model.TFLite}
	b.declared["mute"] = model.Settings{File: b.declared["turn"].File, Format: model.ONNX, Labels: b.declared["line"].Labels}
	for _, c := range []struct {
		model  string
		change func(*Options)
		number syscall.Errno
		words  string
	}{
		{"turn", func(o *Options) { o.Runtime += ".gone" }, syscall.ELIBACC, "ONNX Runtime is not at"},
		{"turn", func(o *Options) { o.Runtime = b.declared["sums"].File }, syscall.ELIBACC, "ONNX Runtime cannot be loaded"},
		{"turn", func(o *Options) { o.Assets = t.TempDir() }, syscall.ELIBACC, "worker is missing"},
		{"turn", func(o *Options) { o.Provider = "cuda" }, syscall.ENODEV, "provider cuda"},
		{"cat", func(o *Options) { o.Vaccel = t.TempDir() + "/libvaccel.so" }, syscall.ELIBACC, "libvaccel"},
		{"sums", func(*Options) {}, syscall.ENOTSUP, "not one picture"},
		{"mute", func(*Options) {}, syscall.EINVAL, "2 classes, and 6623 labels"},
	} {
		b.options = good
		c.change(&b.options)
		_, err := b.call(c.model, Call{Op: Classify, Picture: linePicture})
		failsWith(t, err, c.number, c.words)
	}
	b.wantSums()
}

func TestTurnsGoToWhoeverHasHadLeast(t *testing.T) {
	var q fairLock
	var greedy, modest, gone turnTime
	check(q.acquire(t.Context(), &greedy))
	waiting := func(count int) {
		eventually(t, "calls wait", func() bool {
			q.mu.Lock()
			defer q.mu.Unlock()
			return len(q.waiting) == count
		})
	}
	var order []string
	var calls sync.WaitGroup
	for i, name := range strings.Split("G G m m m m", " ") {
		account, took := &modest, 4*time.Second
		if name == "G" {
			account, took = &greedy, 10*time.Second
		}
		calls.Go(func() {
			check(q.acquire(t.Context(), account))
			order = append(order, name)
			q.release(account, took)
		})
		waiting(i + 1)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	equal(t, "a caller that left", q.acquire(cancelled, &gone), context.Canceled)
	q.release(&greedy, 10*time.Second)
	calls.Wait()
	equal(t, "order", strings.Join(order, " "), "m m m G m G")
}

// TestLibvaccel needs vAccel's library, with the noop plugin that comes with it, which echoes tensors.
func TestLibvaccel(t *testing.T) {
	b := newBoard(t)
	b.options.Vaccel = os.Getenv("HUTCH_TEST_LIBVACCEL")
	library := b.options.libraries().vaccel
	plugin := filepath.Join(filepath.Dir(library), "libvaccel-noop.so")
	if _, err := os.Stat(plugin); err != nil {
		t.Skip("libvaccel 0.8 with its noop plugin is not installed, so that back end is not tested (or set HUTCH_TEST_LIBVACCEL to its path)")
	}
	b.options.Plugins = []string{plugin}
	for _, format := range []string{model.Torch, model.TFLite} {
		b.declared[format] = model.Settings{File: b.declared["sums"].File, Format: format}
		answer := must(b.call(format, Call{Op: Tensors, Inputs: []tensor.Tensor{pair}, Count: 1}))
		equal(t, format, fmt.Sprint(answer.Signature.Provider, answer.Outputs, answer.Outputs[0].Floats()), "vaccel[FP32[1 2]] [1 2]")
		if words := must(b.call(format, Call{Op: Classify, Picture: linePicture})).Result.Text; !strings.Contains(words, "dummy") {
			t.Errorf("the plugin's label is %q", words)
		}
	}
	b.declared["sized"] = model.Settings{
		File: b.declared["sums"].File, Format: model.Torch, Size: "1x1", Mean: []model.Number{0, 1, -1}, Std: []model.Number{1},
	}
	classes := must(b.call("sized", Call{Op: Classify, Picture: linePicture})).Result.Classes
	equal(t, "channels of the echoed pixel, by value",
		slices.EqualFunc(classes, []int{2, 0, 1}, func(c tensor.Class, i int) bool { return c.Index == i }), true)
}
