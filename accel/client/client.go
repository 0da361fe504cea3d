// Package client lets a Go program in a task use the models that the task was
// granted. It speaks vAccel's RPC, and needs no C library.
//
//	ocr, err := client.Open("ocr")
//	...
//	defer ocr.Close()
//	result, err := ocr.Classify(jpeg)
//	fmt.Println(result.Text)
//
// A refusal matches its errno: errors.Is(err, syscall.EACCES).
package client

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"

	"github.com/hutch/hutch/accel/internal/rpc"
	"github.com/hutch/hutch/accel/tensor"
)

// Model is a session with one model. It is safe for concurrent use; its calls take turns.
type Model struct {
	// Set by Open.
	conn        net.Conn
	session, id int64

	mu     sync.Mutex
	in     *bufio.Reader
	stream uint32
}

// Open selects a model by its name or digest, at $VACCEL_RPC_ADDRESS.
func Open(name string) (*Model, error) {
	network, address, _ := strings.Cut(os.Getenv("VACCEL_RPC_ADDRESS"), "://")
	if network != "unix" && network != "tcp" {
		return nil, errors.New("VACCEL_RPC_ADDRESS is not a unix:// or tcp:// address (hutch sets it inside a task)")
	}
	conn, err := net.Dial(network, address)
	if err != nil {
		return nil, err
	}
	m := &Model{conn: conn, in: bufio.NewReader(conn), stream: 1}
	session, err := m.call("CreateSession", nil)
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	m.session = session.Int(1)
	resource, err := m.call("RegisterResource", rpc.Message{}.Text(1, name).Int(3, rpc.ModelResource).Int(5, m.session))
	if err != nil {
		m.Close()
		return nil, err
	}
	m.id = resource.Int(1)
	return m, nil
}

// Close ends the session.
func (m *Model) Close() error {
	_, err := m.call("DestroySession", rpc.Message{}.Int(1, m.session))
	return errors.Join(err, m.conn.Close())
}

// Classify returns what the model makes of a picture, given as the bytes of its file.
func (m *Model) Classify(picture []byte) (*tensor.Result, error) {
	return m.callOnPicture(rpc.V08.Classify, picture, 2)
}

// Detect is Classify for a model that finds boxes or regions.
func (m *Model) Detect(picture []byte) (*tensor.Result, error) {
	return m.callOnPicture(rpc.V08.Detect, picture, 1)
}

func (m *Model) callOnPicture(op uint32, picture []byte, buffers int) (*tensor.Result, error) {
	const bufferSize = 1 << 30 // so large that no result is shortened; only the size is sent
	request := rpc.Message{}.Int(1, m.session).
		Inner(2, rpc.V08.Arg(rpc.NewArg(rpc.ArgUint8, []byte{byte(op)}))).
		Inner(2, rpc.V08.Arg(rpc.NewArg(rpc.ArgBuffer, picture)))
	for range buffers {
		request = request.Inner(3, rpc.V08.Arg(rpc.Arg{Size: bufferSize, Type: rpc.ArgText}))
	}
	reply, err := m.call("Genop", request)
	if err != nil {
		return nil, err
	}
	written, err := rpc.V08.Args(nil, reply.All(1))
	if err != nil || len(written) != buffers {
		return nil, errors.Join(errors.New("the reply lacks its arguments"), err)
	}
	result := new(tensor.Result)
	return result, json.Unmarshal(bytes.TrimRight(written[rpc.V08.NameArg].Data, "\x00"), result)
}

// Raw has the node prepare a picture for the model, and returns the outputs undecoded: those that are named, or else all.
func (m *Model) Raw(picture []byte, outputs ...string) (*tensor.Raw, error) {
	request := rpc.Message{}.Int(1, m.session).Int(2, m.id).Bytes(3, picture)
	for _, name := range outputs {
		request = request.Text(4, name)
	}
	reply, err := m.call(rpc.RawMethod, request)
	if err != nil {
		return nil, err
	}
	return rpc.ParseRaw(reply)
}

// Run gives the model its inputs, in its own order, and returns that many of its outputs.
func (m *Model) Run(outputs int, inputs ...tensor.Tensor) ([]tensor.Tensor, error) {
	request, err := rpc.TFLite.Add(rpc.Message{}.Int(1, m.session).Int(2, m.id).Int(4, int64(outputs)), 3, inputs)
	if err != nil {
		return nil, err
	}
	reply, err := m.call("TensorflowLiteModelRun", request)
	if err != nil {
		return nil, err
	}
	return rpc.TFLite.Parse(reply.All(1))
}

func (m *Model) call(method string, request rpc.Message) (rpc.Fields, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	body, err := m.exchange(rpc.Frame(rpc.Request, m.stream, rpc.Call(rpc.Service, method, request)))
	if err != nil {
		return nil, fmt.Errorf("call %s: %w", method, err)
	}
	m.stream += 2
	return rpc.Outcome(body)
}

func (m *Model) exchange(frame rpc.Message) ([]byte, error) {
	if _, err := (*net.Buffers)(&frame).WriteTo(m.conn); err != nil {
		return nil, err
	}
	for {
		header, err := rpc.ReadHeader(m.in)
		if err != nil {
			return nil, err
		}
		body := make([]byte, header.Length)
		if _, err := io.ReadFull(m.in, body); err != nil || header.Type == rpc.Response {
			return body, err
		}
	}
}
