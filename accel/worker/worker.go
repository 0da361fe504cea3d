// Package worker is hutch-infer: the one process that loads C libraries, holds
// models and decodes pictures. The node starts it in a jail, and it decides nothing.
package worker

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"runtime"

	"github.com/hutch/hutch/accel/internal/backend"
	"github.com/hutch/hutch/accel/internal/ipc"
	"github.com/hutch/hutch/internal/errno"
)

// Main serves the node until it hangs up, and returns the exit code.
func Main(args []string) int {
	var setup ipc.Setup
	if len(args) != 1 || json.Unmarshal([]byte(args[0]), &setup) != nil {
		fmt.Fprintln(os.Stderr, "hutch-infer is started by hutch itself (see hutch model --help)")
		return 2
	}
	if err := serve(setup); !errors.Is(err, io.EOF) {
		fmt.Fprintln(os.Stderr, "hutch-infer:", err)
		return 1
	}
	return 0
}

func serve(setup ipc.Setup) error {
	runtime.LockOSThread() // accelerators' libraries keep state for each thread
	node, err := ipc.Inherited()
	if err != nil {
		return err
	}
	backends := backend.New(setup)
	var buffer []byte
	for {
		var request ipc.Request
		file, err := node.ReceiveHead(&request)
		if err != nil {
			return err
		}
		if buffer, err = node.ReceiveData(request.Inputs, math.MaxInt64, buffer); err != nil {
			return err
		}
		reply, err := backends.Do(&request, file)
		file.Close()
		if err != nil {
			reply = ipc.Reply{Errno: errno.Of(err), Error: err.Error()}
		}
		if err := node.Send(reply, reply.Outputs, nil); err != nil {
			return err
		}
	}
}
