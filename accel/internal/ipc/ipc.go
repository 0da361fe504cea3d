// Package ipc is what the node and hutch-infer say to each other, over a pair of sockets.
//
// A message is a JSON head, and then the bytes of its tensors. A model
// arrives as an open file, so the worker needs no view of the state folder.
package ipc

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"

	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/accel/tensor"
)

// Setup is the worker's one argument.
type Setup struct {
	Runtime  string // the library of ONNX Runtime, if there is one
	Provider string
	Threads  int
	Vaccel   string // libvaccel, if there is one
}

// Op is a thing that the worker does.
type Op string

// The operations.
const (
	Load     Op = "load"
	Unload   Op = "unload"
	Tensors  Op = "tensors"
	Classify Op = "classify"
	Detect   Op = "detect"
	Raw      Op = "raw"   // takes a picture, and gives tensors
	Check    Op = "check" // says how pictures are read; it is also Classify, if the settings call for a result
)

// Use identifies loaded weights, and gives the settings with which one model uses them.
type Use struct {
	Key string
	model.Settings
	// Engines, for Load, is the folder of the model's TensorRT engines. Without one, TensorRT is used only if Setup names it.
	Engines string `json:",omitempty"`
	Labels  int    // how many there are
}

// Request is one operation. A picture is its only tensor.
type Request struct {
	Op        Op
	Model     Use
	Detector  *Use            `json:",omitempty"`
	Inputs    []tensor.Tensor `json:",omitempty"`
	Outputs   []string        `json:",omitempty"` // by name; or else
	Count     int             `json:",omitempty"` // the first few; or else all
	MaxBytes  int64           // of the outputs
	MaxPixels int
}

// Signature is what a loaded model takes and gives, as far as its back end tells.
type Signature struct {
	Inputs, Outputs []tensor.Tensor
	Provider        string
}

// Findings is a tensor.Result with indices in place of labels, unless the model's file has some. The node adds the others.
type Findings struct {
	Kind    string
	Classes []tensor.Class `json:",omitempty"`
	Regions []Region       `json:",omitempty"`
	Text    string         `json:",omitempty"` // a plugin's own words

	Boxes      []tensor.Box `json:",omitempty"`
	FirstClass int          `json:",omitempty"` // the class of the first label, unless that label is the background's
	LastCOCO   int          `json:",omitempty"` // the number of COCO's last class in the layout: 80, or 90 with gaps

	Placement *tensor.Placement `json:",omitempty"` // for Raw
	Recipe    string            `json:",omitempty"` // for Check
}

// Region holds its text as the indices of labels.
type Region struct {
	tensor.Region
	Letters []int `json:",omitempty"`
	NewLine bool  `json:",omitempty"`
}

// Reply answers a Request.
type Reply struct {
	Errno     syscall.Errno   `json:",omitempty"`
	Error     string          `json:",omitempty"`
	Signature *Signature      `json:",omitempty"`
	Outputs   []tensor.Tensor `json:",omitempty"`
	Findings  *Findings       `json:",omitempty"`
}

// Conn is one end.
type Conn struct {
	*net.UnixConn
	Shared *Shared // nil if all data goes through the socket
}

// Inherited returns the worker's end: the socket on descriptor 3, and the shared memory on 4.
func Inherited() (c Conn, err error) {
	socket := os.NewFile(3, "node")
	defer socket.Close()
	conn, err := net.FileConn(socket)
	var ok bool
	if c.UnixConn, ok = conn.(*net.UnixConn); !ok {
		return c, errors.Join(err, errors.New("that is no Unix socket"))
	}
	// The worker keeps to one thread. If that waits in the kernel, a call wakes it directly, and not through Go's poller.
	if err := syscall.SetNonblock(3, false); err != nil {
		return c, err
	}
	c.Shared, err = openShared(os.NewFile(4, "tensors"))
	return c, err
}

// Send writes a head, the data of the tensors that it lists, and a file unless that is nil.
func (c Conn) Send(head any, tensors []tensor.Tensor, file *os.File) error {
	encoded, err := json.Marshal(head)
	if err != nil {
		return err
	}
	if taken, err := c.Shared.send(tensors); err != nil {
		return err
	} else if taken {
		tensors = nil
	}
	pieces := net.Buffers{binary.LittleEndian.AppendUint32(nil, uint32(len(encoded))), encoded}
	if file != nil {
		if _, _, err := c.WriteMsgUnix(pieces[0], syscall.UnixRights(int(file.Fd())), nil); err != nil {
			return err
		}
		pieces = pieces[1:]
	}
	for _, t := range tensors {
		pieces = append(pieces, t.Data)
	}
	_, err = pieces.WriteTo(c.UnixConn)
	return err
}

const maxHead = 4 << 20

// ReceiveHead reads a head, and returns the file that came with it, if one did.
func (c Conn) ReceiveHead(head any) (file *os.File, err error) {
	length, rights := make([]byte, 4), make([]byte, syscall.CmsgLen(4))
	n, rightsLength, _, _, err := c.ReadMsgUnix(length, rights)
	if err != nil {
		return nil, err
	}
	if messages, _ := syscall.ParseSocketControlMessage(rights[:rightsLength]); len(messages) > 0 {
		if fds, _ := syscall.ParseUnixRights(&messages[0]); len(fds) > 0 {
			file = os.NewFile(uintptr(fds[0]), "model")
		}
	}
	if _, err := io.ReadFull(c, length[n:]); err != nil {
		return file, err
	}
	if binary.LittleEndian.Uint32(length) > maxHead {
		return file, errors.New("a message's head is too long")
	}
	encoded := make([]byte, binary.LittleEndian.Uint32(length))
	if _, err := io.ReadFull(c, encoded); err != nil {
		return file, err
	}
	return file, json.Unmarshal(encoded, head)
}

// ReceiveData fills the tensors that a head lists. They point into the buffer that it returns, which is spare if that is large
// enough. In the worker they may instead point into shared memory, until its reply is sent.
func (c Conn) ReceiveData(tensors []tensor.Tensor, limit int64, spare []byte) ([]byte, error) {
	starts, sizes, total := make([]int, len(tensors)), make([]int, len(tensors)), 0
	for i, t := range tensors {
		size, err := t.Size()
		limit -= int64(size)
		if err != nil || limit < 0 {
			return spare, errors.Join(err, fmt.Errorf("a message's tensor %v is past the limit", t))
		}
		starts[i], sizes[i] = total, size
		total += aligned(size)
	}
	shared := c.Shared.carries(total)
	inPlace := shared && c.Shared.received != nil
	if !inPlace && len(spare) < total {
		spare = make([]byte, total)
	}
	buffer := spare
	if inPlace {
		buffer = c.Shared.received
	}
	for i := range tensors {
		data := buffer[starts[i]:][:sizes[i]:sizes[i]]
		var err error
		if !shared {
			_, err = io.ReadFull(c, data)
		} else if !inPlace {
			_, err = c.Shared.ReadAt(data, c.Shared.receiveAt+int64(starts[i]))
		}
		if err != nil {
			return spare, err
		}
		tensors[i].Data = data
	}
	return spare, nil
}
