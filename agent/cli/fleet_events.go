package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/sync/operator"
)

func fleetEventsCommand() *cobra.Command {
	const short = "Print tasks' ends with their results, proposals, and nodes' coming, going and problems, oldest first"
	var out printer
	var reader operator.EventReader
	var cmd *cobra.Command
	cmd = fleetAction("events", short, 0, 0, func(ctx context.Context, c *operator.Client, _ []string) error {
		reader.After = strings.TrimSpace(reader.After)
		if cmd.Flags().Changed("after") && reader.After == "" { // a script has lost its cursor, and would do everything again
			return errors.New("--after is empty (give the cursor of an event, or leave it out to start at the oldest)")
		}
		reader.Visit, reader.Trouble = printEvent, sayTrouble
		if out.json {
			reader.Visit = printEventAsJSON
		}
		return reader.Read(ctx, c)
	})
	cmd.Annotations = map[string]string{syncsItself: "yes"}
	cmd.Flags().StringVar(&reader.After, "after", "", "start after the event with this cursor, or now")
	cmd.Flags().BoolVarP(&reader.Follow, "follow", "f", false, "wait for more, and reconnect if the hub goes away")
	cmd.Flags().StringVar(&reader.Node, "node", "", "only this node's")
	cmd.Flags().StringSliceVar(&reader.Kinds, "kind", nil, "only these: "+strings.Join(api.EventKinds, ", "))
	return out.flag(cmd)
}

func printEvent(e api.NodeEvent, _ json.RawMessage) error {
	line := fmt.Sprintf("%s  %-17s  %-8s  %s  %s", e.Time.Local().Format(time.DateTime), e.Cursor, e.Kind, cmp.Or(e.Node, "-"), e.Detail())
	_, err := fmt.Println(text.Line(strings.TrimSpace(line)))
	return err
}

// printEventAsJSON passes on the hub's own JSON, so that the fields of a later version are kept.
func printEventAsJSON(_ api.NodeEvent, raw json.RawMessage) error {
	var line bytes.Buffer
	_ = json.Compact(&line, raw) // it has been decoded
	_, err := fmt.Println(harmlessJSON(line.String()))
	return err
}

func sayTrouble(err error) {
	if err == nil {
		say("the hub is back")
	} else {
		say("%v; trying again", err)
	}
}
