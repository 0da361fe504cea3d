package guest

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/hutch/hutch/vm/channel"
)

func TestAGRPCClientIsToldTheHostsReason(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	link := &hostLink{changed: make(chan struct{})}
	port, hostsEnd := net.Pipe()
	defer port.Close()
	go func() { _ = channel.Serve(port, link.begin, nil) }()
	_, err := channel.Connect(ctx, hostsEnd, 8, func(stream *channel.Stream) {
		var asked channel.Unspoken
		stream.Finish(errors.Join(stream.Receive(&asked), errors.New("no "+asked.Protocol)))
	})
	check(err)
	ca, err := newAuthority()
	check(err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	defer listener.Close()
	n := newNetwork(link, ca, listener)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go n.route(conn)
		}
	}()

	roots := x509.NewCertPool()
	roots.AddCert(ca.certificate)
	client, err := grpc.NewClient("passthrough:///"+listener.Addr().String(), grpc.WithNoProxy(),
		grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: roots, ServerName: "grpc.test"})))
	check(err)
	defer client.Close()
	for range 2 {
		got := status.Convert(client.Invoke(ctx, "/a.B/C", &emptypb.Empty{}, &emptypb.Empty{}))
		if got.Code() != codes.Unimplemented || got.Message() != "hutch: no h2" {
			t.Errorf("got %v", got)
		}
	}
}
