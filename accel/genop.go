package accel

import (
	"cmp"
	"slices"
	"syscall"

	"github.com/hutch/hutch/accel/internal/rpc"
	"github.com/hutch/hutch/internal/errno"
)

// genop is vAccel's generic operation, in which its plugin sends the image calls.
type genop struct {
	session     int64
	read, write []rpc.Arg
}

// add takes a request, or one message of a streamed one.
func (g *genop) add(dialect *rpc.Dialect, request rpc.Fields) (err error) {
	g.session = cmp.Or(request.Int(1), g.session)
	if g.read, err = dialect.Args(g.read, request.All(2)); err == nil {
		g.write, err = dialect.Args(g.write, request.All(3))
	}
	return err
}

func (c *vaccelCall) genop(g genop) (rpc.Message, error) {
	op, err := c.dialect.Operation(g.read)
	if err != nil {
		return nil, err
	}
	var call Op
	var buffers int
	switch op {
	case c.dialect.Exec, c.dialect.ExecResource:
		return nil, c.refuse("exec", errno.New(syscall.EPERM, "exec is refused: a task cannot run code on the node"))
	case c.dialect.Classify:
		call, buffers = Classify, 2
	case c.dialect.Detect:
		call, buffers = Detect, 1
	default:
		return nil, errno.New(syscall.ENOTSUP, "hutch does not serve Genop's operation %d (it has image classify and detect)", op)
	}
	if len(g.read) != 2 || len(g.write) != buffers {
		return nil, errno.Invalid("image %s takes one picture and %d buffers, not %d and %d", call, buffers, len(g.read)-1, len(g.write))
	}
	// A buffer that is only written need not travel, if its size does.
	if g.read[1].Size != int64(len(g.read[1].Data)) ||
		slices.ContainsFunc(g.write, func(a rpc.Arg) bool { return len(a.Data) > 0 && a.Size != int64(len(a.Data)) }) {
		return nil, errno.Invalid("the size of an argument is not that of its data")
	}
	answer, err := c.callOnPicture(g.session, call, g.read[1].Data)
	if err != nil {
		return nil, err
	}

	// vAccel expects one buffer to get the name of an annotated picture. hutch draws none, and puts the findings there as JSON.
	texts := make([][]byte, buffers)
	if call == Detect {
		texts[0], err = fitJSON(answer.Result, g.write[0].Size)
	} else {
		label, name := c.dialect.LabelArg, c.dialect.NameArg
		texts[name], _ = fitJSON(answer.Result, g.write[name].Size) // left empty if nothing fits, since the caller asked for the label
		texts[label], err = fitText(answer.Result.Text, g.write[label].Size)
	}
	if err != nil {
		return nil, err
	}
	var reply rpc.Message
	for i, buffer := range g.write {
		written := append(texts[i], 0)
		reply = reply.Inner(1, c.dialect.Arg(rpc.NewArg(buffer.Type, written[:min(int64(len(written)), buffer.Size)])))
	}
	return reply, nil
}
