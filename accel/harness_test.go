package accel

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/accel/relay"
	"github.com/hutch/hutch/internal/errno"
	"github.com/hutch/hutch/internal/testonnx"
	"github.com/hutch/hutch/internal/testpeer"
)

// waitLimit bounds every wait. It is never a measure of speed.
const waitLimit = 2 * time.Minute

// board is a node's part of inference, with the real worker and the real runtime.
type board struct {
	Engine
	t        *testing.T
	options  Options
	models   *model.Registry
	declared model.Declared
}

func newBoard(t *testing.T) *board {
	library, ocr := testpeer.ONNX(t)
	t.Parallel()
	dir := t.TempDir()
	file := func(name string, content []byte) string {
		check(os.WriteFile(filepath.Join(dir, name), content, 0o600))
		return filepath.Join(dir, name)
	}
	half := []model.Number{0.5}
	b := &board{t: t, models: model.NewRegistry(filepath.Join(dir, "models")), declared: model.Declared{
		"line":  {File: ocr.Recogniser, Labels: ocr.Keys},
		"page":  {File: ocr.Recogniser, Labels: ocr.Keys, Detector: "lines"},
		"lines": {File: ocr.Detector},
		"turn":  {File: ocr.Orientation, Labels: file("turns", []byte("upright\nupside down\n")), Size: "192x48", Mean: half, Std: half},
		"sums":  {File: file("sums", sumsModel)},
		"fill":  {File: file("fill", fillModel)},
		"torn":  {File: file("torn", sumsModel[:len(sumsModel)/2])},
	}}
	for name, settings := range b.declared {
		check(settings.Validate())
		b.declared[name] = settings
	}
	b.options = Options{
		Launch: Launch{Assets: filepath.Dir(library), Runtime: library, Threads: 1},
		Memory: 1 << 30, MaxCall: 32 << 20, Pixels: 1 << 22, Idle: time.Hour, Timeout: waitLimit,
	}
	t.Cleanup(b.Close)
	return b
}

func (b *board) call(name string, call Call) (Answer, error) {
	return (&task{board: b, granted: []string{name}}).Do(b.t.Context(), name, call)
}

// PID is that of the process that was used last, or 0.
func (b *board) PID() int {
	pids := append([]int{0}, b.PIDs()...)
	return pids[len(pids)-1]
}

// task is a Host, and a guest with a relay.
type task struct {
	*board
	granted  []string
	account  Account
	answered atomic.Pointer[Answer] // the last

	mu          sync.Mutex
	refused     []string
	taskSession *TaskSession
	streams     []*stream
}

func (b *board) task(granted ...string) *task {
	k := &task{board: b, granted: granted}
	k.taskSession = NewTaskSession(k)
	return k
}

func (k *task) find(reference string) (*model.Model, error) {
	for _, name := range k.granted {
		if m, err := k.models.Get(k.declared, name); name == reference || err == nil && m.Digest == reference {
			return m, err
		}
	}
	return nil, errno.New(syscall.EACCES, "%s is not granted", reference)
}

func (k *task) Check(_ context.Context, reference string) error {
	_, err := k.find(reference)
	return err
}

func (k *task) Do(ctx context.Context, reference string, call Call) (Answer, error) {
	m, err := k.find(reference)
	if err != nil {
		return Answer{}, err
	}
	detector, _ := k.models.Get(k.declared, m.Detector)
	answer, err := k.Engine.Do(ctx, &k.account, k.options, m, detector, call)
	k.answered.Store(&answer)
	return answer, err
}

func (k *task) Granted() []string { return k.granted }
func (k *task) MaxCall() int64    { return k.options.MaxCall }

func (k *task) Refuse(_ context.Context, what string, _ error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.refused = append(k.refused, what)
}

var errRestored = errors.New("restored")

// stream fails as one on the channel does, once its VM has been restored.
type stream struct{ net.Conn }

func restoredIf(n int, err error) (int, error) {
	if err != nil {
		err = errRestored
	}
	return n, err
}

func (s *stream) Read(p []byte) (int, error)  { return restoredIf(s.Conn.Read(p)) }
func (s *stream) Write(p []byte) (int, error) { return restoredIf(s.Conn.Write(p)) }

// restore leaves the guest as it is, before a node that remembers nothing of it.
func (k *task) restore() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, s := range k.streams {
		s.Close()
	}
	k.taskSession, k.streams = NewTaskSession(k), nil
}

// listen returns the path of the guest's vAccel socket.
func (k *task) listen() string {
	dir := must(os.MkdirTemp("", "vaccel")) // a test's own folder has too long a name
	listener := must(net.Listen("unix", dir+"/socket"))
	k.t.Cleanup(func() { check(errors.Join(listener.Close(), os.RemoveAll(dir))) })
	guest := &relay.Relay{Restored: errRestored, Open: func() (io.ReadWriteCloser, error) {
		k.mu.Lock()
		defer k.mu.Unlock()
		near, far := net.Pipe()
		go func(taskSession *TaskSession) { _ = taskSession.ServeVaccel(k.t.Context(), far) }(k.taskSession)
		k.streams = append(k.streams, &stream{near})
		return &stream{near}, nil
	}}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go guest.Serve(conn)
		}
	}()
	return dir + "/socket"
}

var pb, onnxValue = testonnx.Message, testonnx.Value

// decoded holds each field's values: an int, or bytes.
type decoded map[int][]any

func unpb(message any) decoded {
	fields := decoded{}
	for rest := message.([]byte); len(rest) > 0; {
		number, typ, n := protowire.ConsumeTag(rest)
		check(protowire.ParseError(n))
		var value any
		rest = rest[n:]
		if typ == protowire.VarintType {
			var varint uint64
			varint, n = protowire.ConsumeVarint(rest)
			value = int(varint)
		} else {
			value, n = protowire.ConsumeBytes(rest)
		}
		check(protowire.ParseError(n))
		fields[int(number)], rest = append(fields[int(number)], value), rest[n:]
	}
	return fields
}

const onnxFloat, onnxInt64 = testonnx.Float, testonnx.Int64

func onnxModel(graph ...any) []byte { return testonnx.Model(8, 13, graph...) }

var (
	pairs = []any{1, pb(2, "n"), 1, pb(1, 2)}
	// sumsModel takes a and b, each of n pairs, and gives their sum and their difference.
	sumsModel = onnxModel(1, pb(1, "a", 1, "b", 2, "sum", 4, "Add"), 1, pb(1, "a", 1, "b", 2, "difference", 4, "Sub"),
		11, onnxValue("a", onnxFloat, pairs...), 11, onnxValue("b", onnxFloat, pairs...),
		12, onnxValue("sum", onnxFloat, pairs...), 12, onnxValue("difference", onnxFloat, pairs...))
	// fillModel gives as many ones as it is asked for.
	fillModel = onnxModel(1, pb(1, "count", 2, "zeros", 4, "ConstantOfShape"), 1, pb(1, "zeros", 2, "ones", 4, "Exp"),
		11, onnxValue("count", onnxInt64, 1, pb(1, 1)), 12, onnxValue("ones", onnxFloat, 1, pb(2, "n")))
)

const (
	firstLine  = "Water at 06:30 and 18:00"
	secondLine = "Soil moisture 41%"
)

var (
	linePicture = must(testpeer.Picture(firstLine))
	pagePicture = must(testpeer.Picture(firstLine, secondLine))
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

// failsWith wants an errno, and the words that name the cause.
func failsWith(t *testing.T, err error, number syscall.Errno, words string) {
	t.Helper()
	if err == nil || errno.Of(err) != number || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v (%q), want %q with %q", err, errno.Of(err), number, words)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(waitLimit); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
