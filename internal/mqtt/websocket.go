package mqtt

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/url"
	"time"

	"github.com/gorilla/websocket"
)

// webSocket carries a stream in binary messages. paho's own cannot be cancelled, and sends TCP probes.
type webSocket struct {
	*websocket.Conn
	message io.Reader // the reading goroutine only
}

func openWebSocket(ctx context.Context, u *url.URL, dialer *net.Dialer, config *tls.Config) (net.Conn, error) {
	upgrader := websocket.Dialer{NetDialContext: dialer.DialContext, TLSClientConfig: config, HandshakeTimeout: dialTimeout, Subprotocols: []string{"mqtt"}}
	conn, _, err := upgrader.DialContext(ctx, u.String(), nil)
	if err != nil {
		return nil, err
	}
	return &webSocket{Conn: conn}, nil
}

func (w *webSocket) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil {
		if w.message == nil {
			_, w.message, err = w.NextReader()
		} else if n, err = w.message.Read(p); errors.Is(err, io.EOF) {
			w.message, err = nil, nil
		}
	}
	return n, err
}

func (w *webSocket) Write(p []byte) (int, error) {
	if err := w.WriteMessage(websocket.BinaryMessage, p); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (w *webSocket) SetDeadline(t time.Time) error {
	return errors.Join(w.SetReadDeadline(t), w.SetWriteDeadline(t))
}
