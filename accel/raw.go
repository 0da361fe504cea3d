package accel

import (
	"github.com/hutch/hutch/accel/internal/rpc"
	"github.com/hutch/hutch/internal/errno"
	"github.com/hutch/hutch/internal/text"
)

// runOnPicture answers rpc.RawMethod.
func (c *vaccelCall) runOnPicture() (rpc.Message, error) {
	call := Call{Op: Raw, Picture: c.Bytes(3), spare: c.spare}
	for _, name := range c.All(4) {
		call.Outputs = append(call.Outputs, text.Clip(string(name), 256))
	}
	if len(call.Outputs) > maxTensors {
		return nil, errno.Invalid("a call asks for at most %d outputs, not %d", maxTensors, len(call.Outputs))
	}
	answer, err := c.do(call)
	if err != nil {
		return nil, err
	}
	return rpc.RawReply(answer.Outputs, answer.Placement)
}
