// Command guest is the task in make bench. It calls the models lines and turn through the client package.
package main

import (
	"errors"
	"io"
	"log"
	"net"
	"strings"

	"github.com/hutch/hutch/accel/client"
	"github.com/hutch/hutch/accel/internal/bench"
	"github.com/hutch/hutch/accel/internal/rpc"
	"github.com/hutch/hutch/accel/tensor"
	"github.com/hutch/hutch/vm/channel"
)

func main() {
	detector, detectorErr := client.Open("lines")
	classifier, classifierErr := client.Open("turn")
	conn, err := net.Dial("unix", strings.TrimPrefix(channel.VaccelAddress, "unix://"))
	if err := errors.Join(detectorErr, classifierErr, err); err != nil {
		log.Fatal(err)
	}
	if err := bench.Serve(bench.Side{
		Picture: func(file []byte) ([]tensor.Region, error) {
			found, err := detector.Detect(file)
			if err != nil {
				return nil, err
			}
			return found.Regions, nil
		},
		Tensor: func(input tensor.Tensor) ([]byte, error) {
			outputs, err := classifier.Run(1, input)
			if err != nil {
				return nil, err
			}
			return outputs[0].Data, nil
		},
		Drop: func(payload []byte) error { return drop(conn, payload) },
	}); err != nil {
		log.Fatal(err)
	}
}

// drop sends a payload to a method that does not exist. The node reads it all, and refuses at once.
func drop(conn net.Conn, payload []byte) error {
	frame := net.Buffers(rpc.Frame(rpc.Request, 1, rpc.Call(rpc.Service, "Drop", rpc.Message{}.Bytes(1, payload))))
	if _, err := frame.WriteTo(conn); err != nil {
		return err
	}
	header, err := rpc.ReadHeader(conn)
	if err == nil {
		_, err = io.ReadFull(conn, make([]byte, header.Length))
	}
	return err
}
