package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/sync/desired"
)

func joinCommand() *cobra.Command {
	const short = "Enrol this node in a fleet; with - the token is read from standard input"
	var reach brokerFlags
	request := api.Join{Wait: units.Duration(15 * time.Second)}
	cmd := printing("join TOKEN", short, 1, func(ctx context.Context, node *api.Client, args []string) (_ api.Link, err error) {
		request.Token, request.Name = args[0], strings.ToLower(request.Name)
		if args[0] == "-" {
			request.Token, err = readText("-")
		}
		if err == nil {
			request.Broker, err = reach.options()
		}
		if err != nil {
			return api.Link{}, err
		}
		return call[api.Link](ctx, node, http.MethodPut, "/fleet", request)
	}, func(status api.Link) {
		table(linkRows(&status)...)
		if !status.Enrolled {
			say("the hub has not answered yet; the node goes on trying (see hutch status)")
		}
	})
	flags := cmd.Flags()
	flags.StringVar(&request.Name, "name", "", "with a counted token: the node's name, which starts with the token's and a dash")
	flags.StringSliceVar(&request.Allows, "allow", nil,
		"apply: the admin may configure this node, as its owner can; push: and send it images and models; "+
			"upgrade: and replace hutch itself; browser: obey keys in browsers")
	flags.BoolVar(&request.Replace, "replace", false, "enrol anew, though the node is in a fleet")
	flags.Var(&request.Wait, "wait", "how long to wait for the hub")
	return reach.add(cmd, "the node's")
}

func leaveCommand() *cobra.Command {
	const short = "Take this node out of its fleet; its tasks and schedules go on"
	return command("leave", short, 0, 0, func(ctx context.Context, node *api.Client, _ []string) error {
		return node.Call(ctx, http.MethodDelete, "/fleet", nil, nil)
	})
}

func linkRows(l *api.Link) [][]string {
	if l == nil {
		return nil
	}
	rows := withValues([][]string{
		{"Fleet", l.Fleet + ", as " + l.Address},
		{"Link", fmt.Sprintf("%s; last contact %s; %d records to send", cmp.Or(l.Broker, "down"), ago(l.LastContact), l.Backlog)},
		{"Allows", strings.Join(l.Allows, ", ")}, {"Rotated", l.Rotated}, {"Ignored", counted(l.Ignored)},
		{"Problem", cmp.Or(l.Refused, l.Problem)}, {"Alarm", l.Alarm}, {"Quota", l.Quota}, {"Paused", l.Paused},
		{"Labels", desired.FormatLabels(l.Labels)},
	})
	for _, d := range l.Deployments {
		state := d.State
		if d.Version > 0 {
			state += fmt.Sprint(", at version ", d.Version)
		}
		rows = append(rows, []string{"Deployment", strings.TrimSuffix(fmt.Sprintf("%s: %s; %s", d.Name, state, d.Reason), "; ")})
	}
	return rows
}

func ago(t time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return age(t) + " ago"
}
