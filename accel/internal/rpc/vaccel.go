package rpc

import (
	"encoding/binary"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/hutch/hutch/accel/tensor"
	"github.com/hutch/hutch/internal/errno"
)

// Dialect is what differs between the releases of vAccel.
type Dialect struct {
	// The numbers of Genop's operations.
	Exec, ExecResource, Classify, Detect uint32
	// Which write argument of Classify takes the label, and which the image's name.
	LabelArg, NameArg int
	// FileName and FileData are the fields of a registered file.
	FileName, FileData protowire.Number

	opSize                     int
	argData, argType, argParts protowire.Number // fields of an Arg
	errorType                  string
}

// Service is the name under which 0.8 is usually called.
const Service = "vaccel.sync.agent.AgentService"

// The dialects.
var (
	V08 = &Dialect{
		Exec: 1, ExecResource: 2, Classify: 3, Detect: 4, LabelArg: 1, FileName: 2, FileData: 3,
		opSize: 1, argData: 1, argType: 3, argParts: 5, errorType: "type.googleapis.com/vaccel.ProtoError",
	}
	V071 = &Dialect{
		Exec: 7, ExecResource: 20, Classify: 2, Detect: 3, NameArg: 1, FileName: 1, FileData: 4,
		opSize: 4, argData: 3, argType: 1, argParts: 4, errorType: "type.googleapis.com/vaccel.VaccelError",
	}
)

// DialectOf returns nil for a service that is not known.
func DialectOf(service string) *Dialect {
	switch service {
	case Service, "vaccel.asynchronous.agent.AgentService":
		return V08
	case "vaccel.AgentService":
		return V071
	}
	return nil
}

// ModelResource is the type of resource that holds a model; LibraryResource holds code.
const (
	LibraryResource = 0
	ModelResource   = 2
)

// Some types of Arg, in 0.8.
const (
	ArgUint8  = 9
	ArgText   = 26
	ArgBuffer = 28
)

// Arg is an argument of Genop, or in a stream one of its parts.
type Arg struct {
	Data        []byte
	Size, Type  int64
	Parts, Part int64
}

// NewArg is a whole argument.
func NewArg(typ int64, data []byte) Arg { return Arg{Data: data, Size: int64(len(data)), Type: typ} }

// Arg builds an argument.
func (d *Dialect) Arg(a Arg) Message {
	return Message{}.Int(2, a.Size).Int(d.argType, a.Type).Bytes(d.argData, a.Data)
}

// Args parses arguments onto those that came before, and joins one that comes in parts.
func (d *Dialect) Args(args []Arg, encoded [][]byte) ([]Arg, error) {
	for _, message := range encoded {
		f, err := Parse(message)
		if err != nil {
			return nil, err
		}
		a := Arg{f.Bytes(d.argData), int64(uint32(f.Int(2))), f.Int(d.argType), f.Int(d.argParts), f.Int(d.argParts + 1)}
		last := len(args) - 1
		switch unfinished := last >= 0 && args[last].Part < args[last].Parts; {
		case unfinished && a.Part == args[last].Part+1 && a.Parts == args[last].Parts:
			args[last].Data, args[last].Part = append(args[last].Data, a.Data...), a.Part
		case unfinished || a.Parts > 0 && a.Part != 1:
			return nil, errno.Invalid("the parts of an argument are out of order")
		case len(args) == maxFields:
			return nil, errno.Invalid("a call has more than %d arguments", maxFields)
		default:
			args = append(args, a)
		}
	}
	return args, nil
}

// Operation reads the first argument of Genop.
func (d *Dialect) Operation(read []Arg) (uint32, error) {
	if len(read) == 0 || len(read[0].Data) != d.opSize {
		return 0, errno.Invalid("Genop starts with the operation's number, in %d bytes", d.opSize)
	}
	var number [4]byte
	copy(number[:], read[0].Data)
	return binary.LittleEndian.Uint32(number[:]), nil
}

// Types lists element types by the numbers that one of vAccel's interfaces gives them.
type Types []tensor.Type

// The numbers on the wire are those of the C library.
var (
	Torch  = Types{1: tensor.Uint8, tensor.Int8, tensor.Int16, tensor.Int32, tensor.Int64, tensor.Float16, tensor.Float32}
	TFLite = Types{
		1: tensor.Float32, 2: tensor.Int32, 3: tensor.Uint8, 4: tensor.Int64, 6: tensor.Bool, 7: tensor.Int16,
		9: tensor.Int8, 10: tensor.Float16, 11: tensor.Float64, 13: tensor.Uint64, 16: tensor.Uint32, 17: tensor.Uint16,
	}
)

// Type returns the type with a number.
func (types Types) Type(number int64) (tensor.Type, error) {
	if number < 0 || number >= int64(len(types)) || types[number] == "" {
		return "", errno.Invalid("tensor type %d is not known, or is not one of numbers", number)
	}
	return types[number], nil
}

// Number is the reverse of Type.
func (types Types) Number(t tensor.Type) (int64, error) {
	number := slices.Index(types, t)
	if number <= 0 {
		return 0, errno.Invalid("this interface of vAccel has no tensor type %q (the TFLite calls have the most)", t)
	}
	return int64(number), nil
}

// Parse reads tensors, and checks each one.
func (types Types) Parse(encoded [][]byte) ([]tensor.Tensor, error) {
	tensors := make([]tensor.Tensor, len(encoded))
	for i, message := range encoded {
		t := &tensors[i]
		f, err := Parse(message)
		if err != nil {
			return nil, err
		}
		if t.Shape, err = f.Ints(2); err != nil {
			return nil, err
		}
		if t.Type, err = types.Type(f.Int(3)); err != nil {
			return nil, err
		}
		t.Data = f.Bytes(1)
		if err := t.Check(); err != nil {
			return nil, err
		}
	}
	return tensors, nil
}

// Add puts tensors into a repeated field of m.
func (types Types) Add(m Message, field protowire.Number, tensors []tensor.Tensor) (Message, error) {
	for _, t := range tensors {
		number, err := types.Number(t.Type)
		if err != nil {
			return nil, err
		}
		m = m.Inner(field, Message{}.Ints(2, t.Shape).Int(3, number).Bytes(1, t.Data))
	}
	return m, nil
}
