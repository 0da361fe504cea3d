package guest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"

	"github.com/hutch/hutch/vm/channel"
)

// command runs hutch-guest as a program that a task has called.
func command(args []string) error {
	commands := map[string]func([]string) error{"attach": attachCommand, "checkpoint": checkpointCommand, "infer": inferCommand, "run": runCommand}
	if len(args) == 0 || commands[args[0]] == nil {
		return errors.New("usage, inside a task: hutch-guest attach|checkpoint|infer|run ARGUMENTS")
	}
	return commands[args[0]](args[1:])
}

// exitCode is the error of a command that has already printed its message, and only needs to exit.
type exitCode int

func (e exitCode) Error() string { return fmt.Sprint("exit code ", int(e)) }

// nodeClient reaches the names under .hutch. The task's proxy settings do not apply.
var nodeClient = &http.Client{Transport: &http.Transport{}}

// refusalMessage is the node's reason for an error reply, or else the reply's status.
func refusalMessage(reply *http.Response) string {
	refusal := struct{ Message string }{reply.Status}
	_ = json.NewDecoder(reply.Body).Decode(&refusal)
	return refusal.Message
}

func checkpointCommand(args []string) error {
	if len(args) != 1 {
		return errors.New("usage, inside a task: hutch-guest checkpoint NAME")
	}
	reply, err := nodeClient.Post("http://"+channel.ControlHost+"/checkpoints/"+url.PathEscape(args[0]), "", nil)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err != nil {
		return err
	}
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("no checkpoint was taken: %s", body)
	}
	_, err = os.Stdout.Write(body)
	return err
}
