package httpapi

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/user"
	"time"

	"golang.org/x/sys/unix"
)

type connKey struct{}

// NewServer returns a server whose requests end with ctx, and know their connection.
func NewServer(ctx context.Context, handler http.Handler) *http.Server {
	return &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
		BaseContext: func(net.Listener) context.Context { return ctx },
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, conn)
		},
	}
}

// PeerUID asks the kernel who made a request. It must have reached a server from NewServer over a Unix socket.
func PeerUID(r *http.Request) (uint32, error) {
	raw, err := r.Context().Value(connKey{}).(*net.UnixConn).SyscallConn()
	if err != nil {
		return 0, err
	}
	var peer *unix.Ucred
	controlErr := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err := errors.Join(controlErr, err); err != nil {
		return 0, err
	}
	return peer.Uid, nil
}

// UserName is the name of a user's account, or "uid N" if there is none.
func UserName(uid uint32) string {
	if account, err := user.LookupId(fmt.Sprint(uid)); err == nil {
		return account.Username
	}
	return fmt.Sprint("uid ", uid)
}

// IsOwner reports whether a user is this process's own, or root. Either could read its files.
func IsOwner(uid uint32) bool { return uid == 0 || int(uid) == os.Getuid() }
