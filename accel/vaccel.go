package accel

import (
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
	"syscall"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/hutch/hutch/accel/internal/rpc"
	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/internal/errno"
	"github.com/hutch/hutch/internal/text"
)

// vaccelCall is one request of vAccel's AgentService. The bare numbers in this file are the field numbers of its messages.
type vaccelCall struct {
	*TaskSession
	rpc.Fields
	ctx     context.Context
	dialect *rpc.Dialect
	spare   *[]byte
}

func (c *vaccelCall) dispatch(method string) (rpc.Message, error) {
	switch method {
	case "CreateSession":
		return rpc.Message{}.Int(1, c.sessions.create()), nil
	case "UpdateSession": // its flags are hints, and the node chooses the back end
		return nil, c.sessions.check(c.Int(1))
	case "DestroySession":
		return nil, c.sessions.destroy(c.Int(1))
	case "RegisterResource":
		return c.register()
	case "UnregisterResource":
		return nil, c.sessions.unregister(c.Int(2), c.Int(1))
	case "Genop":
		var g genop
		if err := g.add(c.dialect, c.Fields); err != nil {
			return nil, err
		}
		return c.genop(g)
	case "ImageClassification":
		return c.imageClassification()
	case "TorchModelLoad", "TensorflowLiteModelLoad":
		_, err := c.do(Call{Op: Describe})
		return nil, err
	case "TensorflowLiteModelUnload": // nothing is unloaded, since other tasks may be using the model
		_, err := c.sessions.model(c.Int(1), c.Int(2))
		return nil, err
	case "TorchModelRun", "TorchJitloadForward":
		return c.run(rpc.Torch, 4, 5)
	case "TensorflowLiteModelRun":
		reply, err := c.run(rpc.TFLite, 3, 4)
		return reply.Inner(2, nil), err // with a status of 0
	case rpc.RawMethod:
		return c.runOnPicture()
	}
	return nil, errno.New(syscall.ENOTSUP, "hutch does not serve %q (it has image classify and detect, and the Torch and TFLite calls)", method)
}

func (c *vaccelCall) refuse(what string, why error) error {
	c.host.Refuse(c.ctx, what, why)
	return why
}

func (c *vaccelCall) register() (_ rpc.Message, err error) {
	id, session, selected := c.Int(4), c.Int(5), ""
	if err := c.sessions.check(session); err != nil {
		return nil, err
	}
	if id <= 0 {
		if selected, err = c.selectedModel(); err == nil {
			err = c.host.Check(c.ctx, selected)
		}
		if err != nil {
			return nil, err
		}
	}
	id, err = c.sessions.register(session, id, selected)
	return rpc.Message{}.Int(1, id), err
}

// howToSelect offers no bare name, because libvaccel takes that for a local path and refuses it.
const howToSelect = "register http://infer.hutch/NAME"

// selectedModel is the name or digest that a new resource stands for. No path is
// opened, and no content is kept: the guest can only point at a model that the node has.
func (c *vaccelCall) selectedModel() (string, error) {
	paths, files := c.All(1), c.All(2)
	switch {
	case len(files)+len(paths) == 0:
		return "", errno.Invalid("the resource has no content (%s)", howToSelect)
	case c.Int(3) == rpc.LibraryResource:
		return "", c.refuse("register", errno.New(syscall.EPERM, "a task cannot make the node load a library (register a granted model)"))
	case len(files) > 1 || len(files) == 0 && len(paths) > 1:
		return "", c.refuse("register", errno.New(syscall.EACCES, "a resource of several files is no granted model (%s)", howToSelect))
	case len(files) == 0:
		if name := parseReference(paths[0]); name != "" {
			return name, nil
		}
		return "", c.refuse("register", errno.New(syscall.EACCES,
			"the node opens no path or URL for a task, and %q is no granted model (%s)", text.Clip(string(paths[0]), 200), howToSelect))
	}
	file, err := rpc.Parse(files[0])
	if err != nil {
		return "", err
	}
	content := file.Bytes(c.dialect.FileData)
	if len(content) == 0 {
		content = file.Bytes(c.dialect.FileName)
	}
	if name := parseReference(content); name != "" {
		return name, nil
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256(content)), nil
}

// parseReference reads a name or a digest. It may be written as a URL, because vAccel's library passes those on unread.
func parseReference(written []byte) string {
	if len(written) > 2*maxReference {
		return ""
	}
	name := strings.Trim(text.Decode(written), " \r\n\x00")
	if parts := modelURL.FindStringSubmatch(name); parts != nil {
		name = parts[1]
	}
	if model.CheckName(name) != nil && !model.IsDigest(name) {
		return ""
	}
	return name
}

var modelURL = regexp.MustCompile(`^https?://(?i:infer\.hutch)/(?:v2/models/)?([^/]+)/?$`)

// do calls the model of a request that starts with a session and a resource.
func (c *vaccelCall) do(call Call) (Answer, error) {
	selected, err := c.sessions.model(c.Int(1), c.Int(2))
	if err != nil {
		return Answer{}, err
	}
	return c.host.Do(c.ctx, selected, call)
}

func (c *vaccelCall) run(types rpc.Types, inputsField, countField protowire.Number) (rpc.Message, error) {
	inputs, err := types.Parse(c.All(inputsField))
	if err != nil {
		return nil, err
	}
	count := c.Int(countField)
	if count < 1 || count > maxTensors || len(inputs) > maxTensors {
		return nil, errno.Invalid("a call takes at most %d inputs and asks for 1 to %[1]d outputs, not %d and %d", maxTensors, len(inputs), count)
	}
	answer, err := c.do(Call{Op: Tensors, Inputs: inputs, Count: int(count), spare: c.spare})
	if err != nil {
		return nil, err
	}
	return types.Add(nil, 1, answer.Outputs)
}

// maxTensors bounds a call's inputs, and its outputs.
const maxTensors = 128

// callOnPicture uses the model that the session registered last, or else the only one that the task is granted.
func (c *vaccelCall) callOnPicture(session int64, op Op, picture []byte) (Answer, error) {
	selected, err := c.sessions.latestModel(session)
	if err != nil {
		return Answer{}, err
	}
	if selected == "" {
		switch granted := c.host.Granted(); len(granted) {
		case 0:
			return Answer{}, c.refuse(string(op), errno.New(syscall.EACCES, `the task is granted no model that the node has (add "infer: NAME" to grants)`))
		case 1:
			selected = granted[0]
		default:
			return Answer{}, errno.Invalid("the session has no model (register one of %s)", text.Clip(strings.Join(granted, ", "), 500))
		}
	}
	return c.host.Do(c.ctx, selected, Call{Op: op, Picture: picture})
}

// imageClassification is not told the size of the caller's buffer. The client copies that many bytes, and aborts if the reply has
// fewer. So the text fits the buffers of vAccel's examples, and is padded for far larger ones.
func (c *vaccelCall) imageClassification() (rpc.Message, error) {
	const usualBuffer, largestBuffer = 512, 16 << 10
	answer, err := c.callOnPicture(c.Int(1), Classify, c.Bytes(2))
	if err != nil {
		return nil, err
	}
	words, err := fitText(answer.Result.Text, usualBuffer)
	tags := make([]byte, largestBuffer)
	copy(tags, words)
	return rpc.Message{}.Bytes(1, tags), err
}
