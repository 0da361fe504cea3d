package guest

import (
	"fmt"
	"net"
	"strconv"

	"github.com/hutch/hutch/vm/channel"
)

// forward joins a stream to a server on the guest's loopback.
func forward(stream *channel.Stream, port channel.Port) error {
	for _, address := range []string{"127.0.0.1", "::1"} { // a server on "localhost" may have taken either
		conn, err := net.Dial("tcp", net.JoinHostPort(address, strconv.Itoa(int(port.Number))))
		if err != nil {
			continue
		}
		defer conn.Close()
		if err := stream.Send(struct{}{}); err != nil {
			return err
		}
		channel.Splice(stream, conn)
		return nil
	}
	return fmt.Errorf("nothing listens on port %d", port.Number)
}
