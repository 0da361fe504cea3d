package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/units"
)

func joinCommand() *cobra.Command {
	var out printer
	var reach brokerFlags
	request := api.Join{Wait: units.Duration(15 * time.Second)}
	cmd := command("join TOKEN", "Enrol this node in a fleet; with - the token is read from standard input", 1, 1, func(ctx context.Context, node *api.Client, args []string) (err error) {
		request.Token = args[0]
		if args[0] == "-" {
			request.Token, err = readText("-")
		}
		if err == nil {
			request.Name = strings.ToLower(request.Name)
			request.Broker, err = reach.options()
		}
		var status api.Link
		if err == nil {
			err = node.Call(ctx, http.MethodPut, "/fleet", request, &status)
		}
		if err != nil {
			return err
		}
		return out.print(status, func() {
			table(linkRows(&status)...)
			if !status.Enrolled {
				say("the hub has not answered yet; the node goes on trying (see hutch status)")
			}
		})
	})
	flags := cmd.Flags()
	flags.StringVar(&request.Name, "name", "", "with a counted token: the node's name, which starts with the token's and a dash")
	flags.StringSliceVar(&request.Allows, "allow", nil, "apply: the admin may configure this node, as its owner can; push: and send it images and models; browser: obey keys in browsers")
	flags.BoolVar(&request.Replace, "replace", false, "enrol anew, though the node is in a fleet")
	flags.Var(&request.Wait, "wait", "how long to wait for the hub")
	return out.flag(reach.add(cmd, "the node's"))
}

func leaveCommand() *cobra.Command {
	return command("leave", "Take this node out of its fleet; its tasks and schedules go on", 0, 0, func(ctx context.Context, node *api.Client, _ []string) error {
		return node.Call(ctx, http.MethodDelete, "/fleet", nil, nil)
	})
}

func linkRows(l *api.Link) [][]string {
	if l == nil {
		return nil
	}
	return slices.DeleteFunc([][]string{
		{"Fleet", l.Fleet + ", as " + l.Address},
		{"Link", fmt.Sprintf("%s; last contact %s; %d records to send", cmp.Or(l.Broker, "down"), ago(l.LastContact), l.Backlog)},
		{"Allows", strings.Join(l.Allows, ", ")}, {"Ignored", counted(l.Ignored)},
		{"Problem", cmp.Or(l.Refused, l.Problem)}, {"Alarm", l.Alarm},
	}, func(row []string) bool { return row[1] == "" })
}

func ago(t time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return age(t) + " ago"
}
