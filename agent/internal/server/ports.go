package server

import (
	"fmt"
	"strconv"

	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/internal/api"
)

// portHandlers let a client reach a server in a task. The node itself listens on no port for that.
type portHandlers struct{ taskHandlers }

func (h portHandlers) routes() []route {
	return []route{
		{"POST /v1/tasks/{task}/forward", roleRun, h.owned(h.forward)},
		{"POST /v1/tasks/{task}/connect", roleRun, h.owned(h.connect)},
	}
}

func portOf(c *call) (uint16, error) {
	port, err := strconv.ParseUint(c.Query("port"), 10, 16)
	if err != nil || port == 0 {
		return 0, errkind.Invalid(fmt.Errorf("%.20q is not a port (give one from 1 to 65535)", c.Query("port")))
	}
	return uint16(port), nil
}

// begin sends the answer's head, which the client waits for.
func begin(c *call) func() error {
	return func() error {
		_, err := c.Write(nil)
		return err
	}
}

func (h portHandlers) forward(c *call, task api.Task) (any, error) {
	port, err := portOf(c)
	if err != nil {
		return nil, err
	}
	return nil, h.Visits.Forward(c.Context(), c.Name, task.ID, port, begin(c))
}

func (h portHandlers) connect(c *call, task api.Task) (any, error) {
	port, err := portOf(c)
	if err != nil {
		return nil, err
	}
	c.SetType("application/octet-stream")
	return nil, h.Visits.Connect(c.Context(), c.Name, task.ID, port, begin(c), c.body, c)
}
