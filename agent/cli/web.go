package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"rsc.io/qr"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/sync/operator"
)

func consoleCommand() *cobra.Command {
	const short = "Print a link, good once, that pairs a browser with the web console"
	var which consoleFlags
	var withCode bool
	cmd := printing("console", short, 0, func(ctx context.Context, node *api.Client, _ []string) (link api.ConsoleLink, err error) {
		err = which.call(ctx, node, http.MethodPost, "/console/links", &link)
		return link, err
	}, func(link api.ConsoleLink) { printLink(link, withCode || !link.Local && isTerminal(os.Stdout)) })
	list := printing("ls", "List the paired browsers", 0, func(ctx context.Context, node *api.Client, _ []string) (devices []api.Device, err error) {
		err = which.call(ctx, node, http.MethodGet, "/console/devices", &devices)
		return devices, err
	}, listing("ID PERSON BROWSER AGE", func(d api.Device) []string { return []string{d.ID, d.Person, d.Name, age(d.Paired)} }))
	revoke := command("revoke ID...", "Sign paired browsers out for good", 1, -1, func(ctx context.Context, node *api.Client, ids []string) (err error) {
		for _, id := range ids {
			err = errors.Join(err, which.call(ctx, node, http.MethodDelete, api.Path("/console/devices/%s", id), nil))
		}
		return err
	})
	cmd.AddCommand(list, revoke)
	cmd.Flags().BoolVar(&withCode, "qr", false, "print a QR code too (the default on a terminal, if a phone could open the link)")
	cmd.PersistentFlags().BoolVar(&which.hub, "hub", false, "the hub's console (the default while a hub runs in this home)")
	cmd.PersistentFlags().BoolVar(&which.node, "node", false, "the node's console")
	cmd.MarkFlagsMutuallyExclusive("hub", "node")
	return cmd
}

// consoleFlags choose between a node and a hub that share a home.
type consoleFlags struct{ hub, node bool }

func (f consoleFlags) call(ctx context.Context, client *api.Client, method, path string, answer any) error {
	own, err := home.Own()
	if dir := operator.HubDir(own); err == nil && !f.node && dir.Locked() {
		client = api.NewClient(dir.Dial)
	} else if f.hub {
		return cmp.Or(err, fmt.Errorf("no hub of yours is running in %s (start it with hutch hub serve)", dir))
	}
	return client.Call(ctx, method, path, nil, answer)
}

func printLink(link api.ConsoleLink, withCode bool) {
	if code, err := qr.Encode(link.URL, qr.L); withCode && err == nil {
		fmt.Print(drawCode(code))
	}
	fmt.Println(link.URL)
	say("the link works once, for %.0f minutes; that browser stays paired until hutch console revoke", time.Until(link.Expires).Minutes())
	if link.Local {
		say("it opens only on this machine, or through ssh -L; for a phone, set console.public_url, or console.tls and console.listen")
	}
	for _, problem := range link.Problems {
		say("%s", problem)
	}
}

// drawCode puts two rows in a line, black on white whatever the terminal's colours.
func drawCode(code *qr.Code) string {
	const margin = 4
	var out strings.Builder
	for y := -margin; y < code.Size+margin; y += 2 {
		out.WriteString("\x1b[38;5;16;48;5;231m")
		for x := -margin; x < code.Size+margin; x++ {
			switch upper, lower := code.Black(x, y), code.Black(x, y+1); {
			case upper && lower:
				out.WriteRune('█')
			case upper:
				out.WriteRune('▀')
			case lower:
				out.WriteRune('▄')
			default:
				out.WriteRune(' ')
			}
		}
		out.WriteString("\x1b[0m\n")
	}
	return out.String()
}
