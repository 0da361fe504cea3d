package accel

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/containerd/ttrpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/hutch/hutch/accel/tensor"
	"github.com/hutch/hutch/internal/errno"
)

// dialect is spelled out from vAccel's schemas.
type dialect struct {
	service, streaming, torchRun, errorType string
	opSize, argData, argType, argParts      int
	classify, detect, exec, sgemm           byte
	label, newID, fileName, fileData        int
}

var (
	v08 = dialect{
		"vaccel.sync.agent.AgentService", "vaccel.asynchronous.agent.AgentService", "TorchModelRun", "vaccel.ProtoError",
		1, 1, 3, 5, 3, 4, 1, 17, 1, 0, 2, 3,
	}
	v071 = dialect{"vaccel.AgentService", "vaccel.AgentService", "TorchJitloadForward", "vaccel.VaccelError", 4, 3, 1, 4, 2, 3, 7, 1, 0, -1, 1, 4}
)

// peer is containerd's ttrpc client, with a session.
type peer struct {
	dialect
	t       *testing.T
	client  *ttrpc.Client
	session int
}

func dial(t *testing.T, socket string, d dialect) *peer {
	p := &peer{dialect: d, t: t, client: ttrpc.NewClient(must(net.Dial("unix", socket)))}
	t.Cleanup(func() { p.client.Close() })
	p.session = must(p.call("CreateSession", 1, 0x20))[1][0].(int)
	return p
}

func opaque(fields ...any) *emptypb.Empty {
	message := new(emptypb.Empty)
	message.ProtoReflect().SetUnknown(pb(fields...))
	return message
}

// outcome reads an error as vAccel's client does: from the first detail.
func (p *peer) outcome(reply *emptypb.Empty, err error) (decoded, error) {
	if err == nil {
		return unpb([]byte(reply.ProtoReflect().GetUnknown())), nil
	}
	failure := status.Convert(err).Proto()
	if len(failure.Details) != 1 {
		p.t.Fatalf("an error without one detail: %v", err)
	}
	return nil, errno.New(syscall.Errno(unpb(failure.Details[0].Value)[2][0].(int)), "%s [%s]", failure.Message, failure.Details[0].TypeUrl)
}

func (p *peer) call(method string, fields ...any) (decoded, error) {
	reply := new(emptypb.Empty)
	return p.outcome(reply, p.client.Call(p.t.Context(), p.service, method, opaque(fields...), reply))
}

func (p *peer) fails(number syscall.Errno, words, method string, fields ...any) {
	p.t.Helper()
	_, err := p.call(method, fields...)
	failsWith(p.t, err, number, words)
}

func (p *peer) resource(content ...any) []any { return append(content, 3, 2, 4, p.newID, 5, p.session) }

func (p *peer) register(content ...any) int {
	return must(p.call("RegisterResource", p.resource(content...)...))[1][0].(int)
}

func (p *peer) arg(typ int, data []byte) []byte {
	return pb(p.argData, data, 2, len(data), p.argType, typ)
}

func (p *peer) genop(op byte, picture []byte, buffers ...int) []any {
	fields := []any{1, p.session, 2, p.arg(9, []byte{op, 0, 0, 0}[:p.opSize]), 2, p.arg(28, picture)}
	for _, size := range buffers {
		fields = append(fields, 3, p.arg(26, make([]byte, size)))
	}
	return fields
}

// written reads a write argument as C would, and checks the rules that keep the client's memory whole.
func (p *peer) written(reply decoded, index, bufferSize int) string {
	arg := unpb(reply[1][index])
	data, size := arg[p.argData][0].([]byte), arg[2][0].(int)
	if size != len(data) || size > bufferSize || !bytes.HasSuffix(data, []byte{0}) {
		p.t.Errorf("a buffer of %d bytes got size %d and %q", bufferSize, size, data)
	}
	return string(data[:len(data)-1])
}

func (p *peer) label(picture []byte) string {
	return p.written(must(p.call("Genop", p.genop(p.classify, picture, 64, 64)...)), p.dialect.label, 64)
}

func eachDialect(t *testing.T, k *task, test func(*testing.T, *peer)) {
	socket := k.listen()
	for name, d := range map[string]dialect{"0.8": v08, "0.7.1": v071} {
		t.Run(name, func(t *testing.T) { test(t, dial(t, socket, d)) })
	}
}

func TestPicturesOverVaccel(t *testing.T) {
	eachDialect(t, newBoard(t).task("line", "lines", "turn"), func(t *testing.T, p *peer) {
		p.fails(syscall.EINVAL, "register one of line, lines, turn", "Genop", p.genop(p.classify, linePicture, 64, 64)...)
		p.register(1, "turn")
		equal(t, "class", p.label(linePicture), "upright")
		p.fails(syscall.ENOTSUP, "finds no regions", "Genop", p.genop(p.detect, linePicture, 512)...)
		p.fails(syscall.ENOSPC, "takes 8 bytes", "Genop", p.genop(p.classify, linePicture, 7, 7)...)
		tags := must(p.call("ImageClassification", 1, p.session, 2, linePicture))[1][0].([]byte)
		equal(t, "tags", string(tags), "upright"+strings.Repeat("\x00", 16<<10-7))

		p.register(1, "line")
		equal(t, "text", p.label(linePicture), firstLine)
		p.fails(syscall.EINVAL, "damaged", "Genop", p.genop(p.classify, linePicture[:len(linePicture)/2], 64, 64)...)
		p.fails(syscall.EINVAL, "not a JPEG", "Genop", p.genop(p.classify, nil, 64, 64)...)
		p.fails(syscall.E2BIG, "65535x65535", "Genop", p.genop(p.classify, []byte("GIF89a\xff\xff\xff\xff\x00\x00\x00"), 64, 64)...)
		p.fails(syscall.EINVAL, "2 buffers", "Genop", p.genop(p.classify, linePicture, 64)...)

		p.register(1, "lines")
		var found tensor.Result
		check(json.Unmarshal([]byte(p.written(must(p.call("Genop", p.genop(p.detect, pagePicture, 512)...)), 0, 512)), &found))
		if r := found.Regions; len(r) != 2 || r[0].Y+r[0].Height > 60 || r[1].Y < 52 || r[0].Width <= r[1].Width {
			t.Errorf("the two lines were found at %+v", r)
		}
		var short shortResult
		check(json.Unmarshal([]byte(p.written(must(p.call("Genop", p.genop(p.detect, pagePicture, 128)...)), 0, 128)), &short))
		equal(t, "what a small buffer gets", fmt.Sprint(short.Regions, short.Omitted), fmt.Sprint(found.Regions[:1], 1))
	})
}

func TestAStreamedGenopIsJoined(t *testing.T) {
	eachDialect(t, newBoard(t).task("turn"), func(t *testing.T, p *peer) {
		send := func(order ...int) (decoded, error) {
			stream := must(p.client.NewStream(t.Context(), &ttrpc.StreamDesc{StreamingClient: true}, p.streaming, "GenopStream", nil))
			whole, parts := p.genop(p.classify, nil, 64, 64), slices.Collect(slices.Chunk(linePicture, len(linePicture)/3+1))
			check(stream.SendMsg(opaque(whole[:4]...)))
			for _, i := range order {
				check(stream.SendMsg(opaque(1, p.session, 2, pb(p.argData, parts[i], 2, len(linePicture), p.argParts, 3, p.argParts+1, i+1))))
			}
			check(stream.SendMsg(opaque(whole[6:]...)))
			check(stream.CloseSend())
			reply := new(emptypb.Empty)
			return p.outcome(reply, stream.RecvMsg(reply))
		}
		_, err := send(0, 2, 1)
		failsWith(t, err, syscall.EINVAL, "out of order")
		_, err = send(0, 1)
		failsWith(t, err, syscall.EINVAL, "size of an argument")
		equal(t, "class, from the only model granted", p.written(must(send(0, 1, 2)), p.dialect.label, 64), "upright")
	})
}

func floats(values ...float32) []byte { return tensor.FromFloats(values).Data }

func TestTensorsOverVaccel(t *testing.T) {
	eachDialect(t, newBoard(t).task("sums", "torn"), func(t *testing.T, p *peer) {
		id := p.register(1, "sums")
		for _, api := range []struct {
			load, run              string
			float, int32, in, outs int
		}{{"TorchModelLoad", p.torchRun, 7, 4, 4, 5}, {"TensorflowLiteModelLoad", "TensorflowLiteModelRun", 1, 2, 3, 4}} {
			a, b := pb(1, floats(5, 7), 2, []byte{1, 2}, 3, api.float), pb(1, floats(1, 2), 2, 1, 2, 2, 3, api.float) // packed and not
			request := func(outputs int, inputs ...[]byte) []any {
				fields := []any{1, p.session, 2, id, api.outs, outputs}
				for _, input := range inputs {
					fields = append(fields, api.in, input)
				}
				return fields
			}
			must(p.call(api.load, 1, p.session, 2, id))
			outputs := must(p.call(api.run, request(2, a, b)...))[1]
			for i, want := range [][]byte{floats(6, 9), floats(4, 5)} {
				equal(t, api.run, fmt.Sprint(unpb(outputs[i])), fmt.Sprint(unpb(pb(1, want, 2, []byte{1, 2}, 3, api.float))))
			}
			equal(t, "outputs when one is asked for", len(must(p.call(api.run, request(1, a, b)...))[1]), 1)
			p.fails(syscall.EINVAL, "3 outputs were asked for", api.run, request(3, a, b)...)
			p.fails(syscall.EINVAL, "takes 2 inputs", api.run, request(1, a)...)
			p.fails(syscall.EINVAL, "takes the type FP32, not INT32", api.run, request(1, a, pb(1, floats(1, 2), 2, []byte{1, 2}, 3, api.int32))...)
			p.fails(syscall.EINVAL, "takes the shape [-1 2], not [2 1]", api.run, request(1, a, pb(1, floats(1, 2), 2, []byte{2, 1}, 3, api.float))...)
			p.fails(syscall.EINVAL, "takes 8 bytes, and has 4", api.run, request(1, a, pb(1, floats(1), 2, []byte{1, 2}, 3, api.float))...)
			p.fails(syscall.EINVAL, "no tensor can have", api.run, request(1, a, pb(2, 1<<62, 2, 4, 3, api.float))...)
			p.fails(syscall.EINVAL, "type 99", api.run, request(1, a, pb(3, 99))...)
			p.fails(syscall.ENOEXEC, "damaged", api.load, 1, p.session, 2, p.register(1, "torn"))
		}
		must(p.call("TensorflowLiteModelUnload", 1, p.session, 2, id))
	})
}

func TestAResourceOnlySelectsAGrantedModel(t *testing.T) {
	k := newBoard(t).task("sums")
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256(sumsModel))
	eachDialect(t, k, func(t *testing.T, p *peer) {
		file := func(content []byte) []byte { return pb(p.fileName, "sums", p.fileData, content) }
		for _, content := range [][]any{
			{1, "sums"}, {1, digest}, {1, "http://infer.hutch/sums"}, {1, "https://infer.hutch/v2/models/sums/"}, {1, "http://infer.hutch/" + digest},
			{2, file(sumsModel)}, {2, file([]byte("sums\r\n"))}, {2, file([]byte("\ufeffsums\x00"))},
		} {
			must(p.call("TensorflowLiteModelLoad", 1, p.session, 2, p.register(content...)))
		}
		for _, content := range [][]any{
			{1, "fill"}, {2, file(fillModel)}, {1, k.declared["sums"].File}, {1, "https://models.test/sums"}, {1, "sums", 1, "sums"},
		} {
			p.fails(syscall.EACCES, "granted", "RegisterResource", p.resource(content...)...)
		}
		p.fails(syscall.EINVAL, "no content", "RegisterResource", p.resource()...)
		p.fails(syscall.EPERM, "library", "RegisterResource", 1, "sums", 5, p.session)
		p.fails(syscall.EPERM, "exec is refused", "Genop", p.genop(p.exec, []byte("libm.so\x00"))...)
		p.fails(syscall.ENOTSUP, p.errorType, "Genop", p.genop(p.sgemm, nil)...)
		p.fails(syscall.ENOTSUP, "TensorflowModelRun", "TensorflowModelRun", 1, p.session)
		p.service = "vaccel.VaccelAgent"
		p.fails(syscall.ENOTSUP, "0.8 and 0.7.1", "CreateSession")
	})
	k.mu.Lock()
	defer k.mu.Unlock()
	equal(t, "refusals that the host was told of", strings.Join(k.refused, " "),
		strings.TrimSpace(strings.Repeat("register register register register exec ", 2)))
}

func TestIDsBelongToOneTaskAndOutlastARestore(t *testing.T) {
	b := newBoard(t)
	k := b.task("turn", "sums")
	socket := k.listen()
	first, second, stranger := dial(t, socket, v08), dial(t, socket, v071), dial(t, b.task("turn").listen(), v08)
	id := first.register(1, "turn")
	stranger.fails(syscall.ENOENT, "no session", "TorchModelLoad", 1, first.session, 2, id)
	stranger.fails(syscall.ENOENT, "no resource", "RegisterResource", 4, id, 5, stranger.session)
	second.fails(syscall.ENOENT, "not registered", "TorchModelLoad", 1, second.session, 2, id)

	k.restore()
	equal(t, "a shared resource's id", must(second.call("RegisterResource", 4, id, 5, second.session))[1][0], any(id))
	equal(t, "class", first.label(linePicture), "upright")
	must(first.call("DestroySession", 1, first.session))
	k.restore()
	first.fails(syscall.ENOENT, "no session", "UpdateSession", 1, first.session)
	equal(t, "class", second.label(linePicture), "upright")
	must(second.call("UnregisterResource", 1, id, 2, second.session))
	second.fails(syscall.ENOENT, "no resource", "RegisterResource", 4, id, 5, second.session)
}

func TestSessionsAreBounded(t *testing.T) {
	var s sessions
	busy, idle := s.create(), s.create()
	for range maxSessions {
		check(s.check(busy))
		s.create()
	}
	equal(t, "sessions", len(s.all), maxSessions)
	failsWith(t, s.check(idle), syscall.ENOENT, "no session")
	for range maxResources {
		must(s.register(busy, 0, "m"))
	}
	_, err := s.register(busy, 0, "m")
	failsWith(t, err, syscall.ENOSPC, "at most 16")
}
