package guest

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"time"

	"golang.org/x/net/http2/hpack"

	"github.com/hutch/hutch/vm/channel"
)

// checkProtocols is for a client that does not offer HTTP/1.1. One that offers HTTP/2 gets that far, so that it can be told why it is refused.
func (n *network) checkProtocols(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	switch offers := hello.SupportedProtos; {
	case len(offers) == 0 || slices.Contains(offers, "http/1.1"):
	case slices.Contains(offers, channel.HTTP2):
		http2 := n.tls.Clone()
		http2.NextProtos = []string{channel.HTTP2}
		return http2, nil
	default:
		n.whyUnspoken(hello.Conn, offers[0]) // TLS has no way to pass that on
	}
	return nil, nil
}

// whyUnspoken has the host audit a client's protocol, and returns its reason for refusing that.
func (n *network) whyUnspoken(conn net.Conn, protocol string) string {
	stream, err := n.host.ask(context.Background(), channel.KindUnspoken, channel.Unspoken{Endpoint: n.dialled(conn), Protocol: protocol}, &struct{}{})
	if err == nil {
		stream.Close()
		return "hutch: " + protocol + " is not passed on"
	}
	return "hutch: " + err.Error()
}

// refuseHTTP2 answers each request with a gRPC status that holds the reason. That takes so little of HTTP/2 that the guest links no more of it.
func (n *network) refuseHTTP2(conn net.Conn) {
	const (
		prefaceSize, frameHeaderSize = 24, 9
		headers, settings            = 1, 4 // kinds of frame
		ack, endStream, endHeaders   = 1, 1, 4
		unimplemented                = "12"
	)
	defer conn.Close()
	var status bytes.Buffer
	encoder := hpack.NewEncoder(&status)
	for _, field := range [][2]string{
		{":status", "505"}, {"content-type", "application/grpc"}, {"grpc-status", unimplemented}, {"grpc-message", n.whyUnspoken(conn, channel.HTTP2)},
	} {
		_ = encoder.WriteField(hpack.HeaderField{Name: field[0], Value: field[1], Sensitive: true}) // never indexed, so it can be sent many times
	}
	send := func(kind, flags byte, stream, payload []byte) error {
		_, err := conn.Write(slices.Concat(binary.BigEndian.AppendUint32(nil, uint32(len(payload)))[1:], []byte{kind, flags}, stream, payload))
		return err
	}
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	frame, connection := make([]byte, frameHeaderSize), make([]byte, 4)
	for skip, err := int64(prefaceSize), send(settings, 0, connection, nil); err == nil; {
		if _, err = io.CopyN(io.Discard, conn, skip); err == nil {
			_, err = io.ReadFull(conn, frame)
		}
		skip = int64(binary.BigEndian.Uint32(frame) >> 8)
		switch kind, flags := frame[3], frame[4]; {
		case err != nil:
		case kind == settings && flags&ack == 0:
			err = send(settings, ack, connection, nil)
		case kind == headers:
			err = send(headers, endStream|endHeaders, frame[5:], status.Bytes())
		}
	}
}
