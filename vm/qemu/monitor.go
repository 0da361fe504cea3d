package qemu

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// monitorTimeout bounds each command. It is long because a board that is swapping can be very slow.
const monitorTimeout = 2 * time.Minute

// monitor speaks QMP, one command at a time.
type monitor struct {
	conn  *net.UnixConn
	lines *bufio.Scanner
	last  int // the id of the latest command; replies to abandoned ones are skipped
}

func newMonitor(conn *net.UnixConn) *monitor {
	return &monitor{conn: conn, lines: bufio.NewScanner(conn)}
}

type arguments map[string]any

func (m *monitor) call(ctx context.Context, command string, args arguments) error {
	return m.exchange(ctx, command, args, nil, nil)
}

// exchange runs a command, passing a file with it and decoding its result, where given.
func (m *monitor) exchange(ctx context.Context, command string, args arguments, file *os.File, result any) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	m.last++
	request, err := json.Marshal(struct {
		Execute   string    `json:"execute"`
		Arguments arguments `json:"arguments,omitempty"`
		ID        int       `json:"id"`
	}{command, args, m.last})
	if err != nil {
		return err
	}
	var rights []byte
	if file != nil {
		rights = unix.UnixRights(int(file.Fd()))
	}
	_ = m.conn.SetDeadline(time.Now().Add(monitorTimeout))
	if _, _, err := m.conn.WriteMsgUnix(request, rights, nil); err != nil {
		return fmt.Errorf("QEMU %s: %w", command, err)
	}
	for m.lines.Scan() {
		var reply struct {
			ID     int
			Return json.RawMessage
			Error  *struct{ Desc string }
		}
		switch err := json.Unmarshal(m.lines.Bytes(), &reply); {
		case err != nil:
			return fmt.Errorf("QEMU %s: %w", command, err)
		case reply.ID != m.last: // the greeting, or an event
		case reply.Error != nil:
			return fmt.Errorf("QEMU %s: %s", command, reply.Error.Desc)
		case result != nil:
			return json.Unmarshal(reply.Return, result)
		default:
			return nil
		}
	}
	return errors.Join(fmt.Errorf("QEMU did not answer %s", command), m.lines.Err())
}

// status returns QEMU's run state, such as "running" or "inmigrate".
func (m *monitor) status(ctx context.Context) (string, error) {
	var result struct{ Status string }
	err := m.exchange(ctx, "query-status", nil, nil, &result)
	return result.Status, err
}
