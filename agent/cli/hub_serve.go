package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/sync/hub"
	"github.com/hutch/hutch/sync/operator"
)

const defaultHubAddress = "127.0.0.1:7440"

type hubFlags struct {
	listen, cert, key string
	keep              units.Duration
}

func hubServeCommand() *cobra.Command {
	f := hubFlags{keep: units.Duration(90 * 24 * time.Hour)}
	cmd := command("serve", "Run the hub; it never reads the admin's key", 0, 0, func(ctx context.Context, _ *api.Client, _ []string) error {
		ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGINT)
		defer stop()
		return f.serve(ctx)
	})
	cmd.Flags().StringVar(&f.listen, "listen", "", "HOST:PORT for the API; beyond loopback it needs TLS (default "+defaultHubAddress+")")
	cmd.Flags().StringVar(&f.cert, "tls-cert", "", "a PEM file with the hub's certificate")
	cmd.Flags().StringVar(&f.key, "tls-key", "", "a PEM file with its key")
	cmd.Flags().Var(&f.keep, "keep", "how long tasks and proposals stay after their end; audit logs stay for ever")
	return cmd
}

func (f *hubFlags) serve(ctx context.Context) (err error) {
	own, err := home.Own()
	if err != nil {
		return err
	}
	dir := operator.HubDir(own)
	lock, err := dir.Lock()
	if errors.Is(err, home.ErrLocked) {
		return fmt.Errorf("a hub is running in %s already", dir)
	} else if err == nil {
		defer lock.Close()
	}
	h, openErr := hub.Open(dir) // it explains a missing folder better
	if err := cmp.Or(openErr, err); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, h.Close()) }()
	h.Keep = time.Duration(f.keep)
	remote, url, err := f.listener()
	if err != nil {
		return err
	}
	defer remote.Close()
	local, err := dir.Listen()
	if err != nil {
		return err
	}
	defer dir.RemoveSocket()

	ctx, stop := context.WithCancel(ctx)
	var work sync.WaitGroup
	defer work.Wait()
	defer stop()
	private := http.NewServeMux()
	private.Handle("/v1/", h.API())
	private.Handle("GET /v1/backup", hubBackup(h))
	awaitConsole, err := startHubConsole(ctx, h, private)
	if err != nil {
		return errors.Join(err, local.Close())
	}
	work.Go(awaitConsole)
	for listener, handler := range map[net.Listener]http.Handler{remote: h.API(), local: private} {
		server := &http.Server{
			Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
			BaseContext: func(net.Listener) context.Context { return ctx }, ConnContext: withConn,
		}
		context.AfterFunc(ctx, func() { server.Close() })
		work.Go(func() {
			defer stop()
			_ = server.Serve(listener) // it ends when the hub does
		})
	}
	slog.Info("the hub is running", "fleet", h.Admin().Fingerprint(), "url", url)
	h.Run(ctx)
	return nil
}

type connKey struct{}

func withConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

func (f *hubFlags) listener() (_ net.Listener, url string, err error) {
	var config *tls.Config
	if f.cert != "" || f.key != "" {
		pair, err := tls.LoadX509KeyPair(f.cert, f.key)
		if err != nil {
			return nil, "", fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		config = &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	}
	address, err := net.ResolveTCPAddr("tcp", cmp.Or(f.listen, defaultHubAddress))
	if err != nil {
		return nil, "", fmt.Errorf("--listen: %w (write HOST:PORT)", err)
	}
	if config == nil && !address.IP.IsLoopback() {
		return nil, "", fmt.Errorf("%s is not a loopback address, so the hub needs --tls-cert and --tls-key", f.listen)
	}
	listener, err := net.ListenTCP("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) && f.listen == "" {
		address.Port = 0 // another fleet's hub has the usual one
		listener, err = net.ListenTCP("tcp", address)
	}
	if err != nil {
		return nil, "", err
	}
	if config != nil {
		return tls.NewListener(listener, config), "https://" + listener.Addr().String(), nil
	}
	return listener, "http://" + listener.Addr().String(), nil
}
