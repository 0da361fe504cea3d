package guest

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"

	"github.com/hutch/hutch/vm/channel"
)

// attachCommand uploads files for the person who decides on the task's next proposals to see.
func attachCommand(args []string) error {
	flags := flag.NewFlagSet("attach", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	name := flags.String("name", "", "")
	if flags.Parse(args) != nil || flags.NArg() == 0 || *name != "" && flags.NArg() > 1 {
		return errors.New("usage, inside a task: hutch-guest attach FILE..., or attach --name NAME FILE (- is standard input)")
	}
	for _, path := range flags.Args() {
		if err := attachFile(path, *name); err != nil {
			return fmt.Errorf("%s was not attached: %w", path, err)
		}
	}
	return nil
}

func attachFile(path, name string) (err error) {
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return err
		}
		defer file.Close()
	}
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return errors.New("it is a folder (name its files, or pack it with tar)")
	}
	target := "http://" + channel.ControlHost + "/attachments/" + url.PathEscape(cmp.Or(name, filepath.Base(file.Name())))
	request, err := http.NewRequest(http.MethodPut, target, file)
	if err != nil {
		return err
	}
	reply, err := nodeClient.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return errors.New(refusalMessage(reply))
	}
	_, err = io.Copy(os.Stdout, reply.Body)
	return err
}
