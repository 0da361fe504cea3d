package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/retry"
)

// maxForwarded bounds the connections of one port. Further ones wait to be accepted.
const maxForwarded = 64

func forwardCommand() *cobra.Command {
	const short = "Reach a server in a running task from this machine's loopback, until interrupted"
	cmd := command("forward ID [LOCAL:]PORT...", short, 2, -1, func(ctx context.Context, node *api.Client, args []string) error {
		ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
		defer stop()
		task, err := call[api.Task](ctx, node, http.MethodGet, api.Path("/tasks/%s", args[0]), nil) // a name could come to mean another
		if err != nil {
			return err
		}
		ended := make(chan error, len(args))
		for _, ports := range args[1:] {
			f := forwarder{node: node, task: task.ID}
			if err := f.listen(ports); err != nil {
				return err
			}
			defer f.listener.Close()
			held, err := node.Open(ctx, http.MethodPost, api.Path("/tasks/%s/forward?port=%s", f.task, f.port), nil, nil)
			if err != nil {
				return err
			}
			defer held.Close()
			fmt.Printf("%s -> %s:%s\n", f.listener.Addr(), f.task, f.port)
			go f.serve(ctx)
			go func() {
				_, err := io.Copy(io.Discard, held)
				ended <- err
			}()
		}
		if err = <-ended; ctx.Err() != nil {
			return nil
		}
		if err == nil {
			say("task %s has ended", task.ID)
		}
		return err
	})
	cmd.Long = short + ".\n\nLOCAL is the same as PORT if it is left out, and any free port if it is 0."
	return cmd
}

// forwarder passes the connections of one local port to one of a task's.
type forwarder struct {
	node       *api.Client
	task, port string
	listener   net.Listener
}

func (f *forwarder) listen(ports string) error {
	local, port, both := strings.Cut(ports, ":")
	if !both {
		port = local
	}
	_, localErr := strconv.ParseUint(local, 10, 16)
	number, portErr := strconv.ParseUint(port, 10, 16)
	if cmp.Or(localErr, portErr) != nil || number == 0 {
		return fmt.Errorf("%.40q is not a pair of ports (write 8080:8000, for port 8000 of the task on 127.0.0.1:8080)", ports)
	}
	var err error
	f.port = port
	if f.listener, err = net.Listen("tcp", "127.0.0.1:"+local); err != nil {
		return fmt.Errorf("%w (0:%s takes any free port)", err, port)
	}
	return nil
}

func (f *forwarder) serve(ctx context.Context) {
	for slots := make(chan struct{}, maxForwarded); ; {
		slots <- struct{}{}
		conn, err := f.listener.Accept()
		if err != nil {
			if errors.Is(err, net.ErrClosed) || !retry.Sleep(ctx, 100*time.Millisecond) {
				return
			}
			<-slots
			continue
		}
		go func() {
			defer func() { <-slots }()
			defer conn.Close()
			if err := f.pass(ctx, conn); err != nil {
				_ = conn.(*net.TCPConn).SetLinger(0) // so that the client sees an error, and not a clean end
			}
		}()
	}
}

func (f *forwarder) pass(ctx context.Context, conn net.Conn) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answer, err := f.node.Open(ctx, http.MethodPost, api.Path("/tasks/%s/connect?port=%s", f.task, f.port), nil, func(w io.Writer) error {
		_, err := io.Copy(w, conn)
		return err
	})
	if err != nil {
		if ctx.Err() == nil {
			say("%v", err)
		}
		return err
	}
	defer answer.Close()
	_, err = io.Copy(conn, answer)
	return err
}
