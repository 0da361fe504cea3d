package guest

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"

	"github.com/hutch/hutch/vm/channel"
)

// command serves a task that runs hutch-guest itself.
func command(args []string) error {
	if len(args) != 2 || args[0] != "checkpoint" {
		return errors.New("usage, inside a task: hutch-guest checkpoint NAME")
	}
	client := http.Client{Transport: &http.Transport{}} // the task's proxy settings do not apply
	reply, err := client.Post("http://"+channel.ControlHost+"/checkpoints/"+url.PathEscape(args[1]), "", nil)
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
