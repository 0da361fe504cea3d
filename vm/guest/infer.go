package guest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/hutch/hutch/accel/client"
	"github.com/hutch/hutch/accel/relay"
	"github.com/hutch/hutch/vm/channel"
)

// inferCommand prints what a model makes of each picture.
func inferCommand(args []string) error {
	asJSON, raw := slices.Contains(args, "--json"), slices.Contains(args, "--raw")
	args = slices.DeleteFunc(args, func(arg string) bool { return arg == "--json" || arg == "--raw" })
	if len(args) < 2 || strings.HasPrefix(args[0], "-") {
		return errors.New("usage, inside a task: hutch-guest infer [--json | --raw] MODEL FILE... (- is standard input)")
	}
	model, err := client.Open(args[0])
	if err != nil {
		return err
	}
	defer model.Close()
	for _, path := range args[1:] {
		picture, err := readInput(path)
		if err != nil {
			return err
		}
		if raw {
			err = printRaw(model, picture)
		} else {
			err = printResult(model, picture, asJSON)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}

func printResult(model *client.Model, picture []byte, asJSON bool) error {
	result, err := model.Classify(picture)
	switch {
	case err != nil:
	case asJSON:
		err = json.NewEncoder(os.Stdout).Encode(result)
	case result.Boxes == nil || len(result.Boxes) > 0: // a detector prints a line for each box, and so none without any
		_, err = fmt.Println(result.Text)
	}
	return err
}

func printRaw(model *client.Model, picture []byte) error {
	raw, err := model.Raw(picture)
	if err != nil {
		return err
	}
	line, err := raw.MarshalJSON()
	if err == nil {
		_, err = os.Stdout.Write(append(line, '\n'))
	}
	return err
}

func readInput(path string) ([]byte, error) {
	if path == "-" {
		return io.ReadAll(os.Stdin)
	}
	return os.ReadFile(path)
}

// serveVaccel listens at $VACCEL_RPC_ADDRESS, for every user.
func serveVaccel(host *hostLink) error {
	path := strings.TrimPrefix(channel.VaccelAddress, "unix://")
	if err := clearPath(path); err != nil {
		return err
	}
	listener, err := net.Listen("unix", path)
	if err != nil {
		return err
	}
	toNode := &relay.Relay{Restored: channel.ErrRestored, Open: func() (io.ReadWriteCloser, error) {
		return host.open(context.Background(), channel.KindVaccel, struct{}{})
	}}
	go acceptForever(listener, toNode.Serve)
	return os.Chmod(path, 0o666)
}
