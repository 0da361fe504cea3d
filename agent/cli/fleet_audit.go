package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/sync/operator"
	"github.com/hutch/hutch/sync/view"
)

func fleetAuditCommand() *cobra.Command {
	var out printer
	var only auditFilter
	var node string
	var last, part int
	cmd := fleetAction("audit", "Print the nodes' audit logs, as the hub holds them", 0, 0, func(ctx context.Context, c *operator.Client, _ []string) error {
		q, err := only.resolve(func(task string) (api.Task, error) {
			found, err := operator.Get[view.Task](ctx, c, api.Path("/tasks/%s", task))
			node = cmp.Or(node, found.Address)
			return found.Task.Task, err
		})
		if err != nil {
			return err
		}
		records, err := operator.List[view.Record](ctx, c, "/audit", hubQuery(node, q), last)
		w := bufio.NewWriter(os.Stdout)
		for _, r := range slices.Backward(records) {
			encoded, _ := json.Marshal(r)
			if out.json {
				fmt.Fprintln(w, harmlessJSON(string(encoded)))
			} else {
				fmt.Fprintln(w, text.Line(r.Node+" "+auditLine(r.Record)))
			}
		}
		if len(records) == last {
			defer say("these are the latest %d records (raise --last, or use hutch fleet audit export)", last)
		}
		return errors.Join(err, w.Flush())
	})
	cmd.Flags().StringVar(&node, "node", "", "only this node's records")
	only.add(cmd)
	cmd.Flags().IntVarP(&last, "last", "n", 100_000, "how many of the latest")
	export := fleetAction("export NODE", "Print a node's log with its signed checkpoint, to keep or verify elsewhere", 1, 1,
		func(ctx context.Context, c *operator.Client, args []string) error {
			export, err := openCopy(ctx, c, args[0], part)
			if err != nil {
				return err
			}
			defer export.Close()
			return printExport(export)
		})
	export.Flags().IntVar(&part, "part", 0, "the copy that an acknowledged alarm has ended, as in hutch fleet alarm ls (default: the latest)")
	cmd.AddCommand(fleetVerifyCommand(), export)
	return out.flag(cmd)
}

// verified is the hub's copy of one log, as the caller has checked it.
type verified struct {
	Node    string `json:"node"`
	Address string `json:"address"`
	Size    int64  `json:"size"`
	Error   string `json:"error,omitempty"`
	// Frozen are the earlier copies, whose alarms were acknowledged.
	Frozen []verifiedPart `json:"frozen,omitempty"`
}

type verifiedPart struct {
	view.Alarm
	Error string `json:"error,omitempty"`
}

func fleetVerifyCommand() *cobra.Command {
	const short = "Hash the hub's copy of each log anew, here, and check it against its node's signature"
	var out printer
	var choice choiceFlags
	cmd := fleetAction("verify", short, 0, 0, func(ctx context.Context, c *operator.Client, _ []string) error {
		choice.All, choice.Retired = len(choice.Names) == 0, true
		nodes, err := c.Choose(ctx, choice.Choice)
		if err != nil {
			return err
		}
		var results []verified
		for _, n := range nodes {
			result := verifyLog(ctx, c, n)
			if result.Error != "" {
				err = errors.New("some audit logs do NOT verify")
			}
			results = append(results, result)
		}
		return errors.Join(out.print(results, func() { printVerified(results) }), err)
	})
	return out.flag(choice.add(cmd))
}

func printVerified(results []verified) {
	var rows [][]string
	for _, v := range results {
		name := v.Node
		for _, part := range v.Frozen {
			found := cmp.Or(part.Error, "verified") + "; " + part.Summary()
			rows = append(rows, []string{fmt.Sprint(v.Node, " part ", part.Part), fmt.Sprint(part.Records), found})
			name = fmt.Sprint(v.Node, " part ", part.Part+1)
		}
		rows = append(rows, []string{name, fmt.Sprint(v.Size), cmp.Or(v.Error, "verified")})
	}
	listing("NODE RECORDS LOG", func(row []string) []string { return row })(rows)
}

// verifyLog checks each part on its own. Nothing ties one to the next: that is what the alarm between them said.
func verifyLog(ctx context.Context, c *operator.Client, n operator.Node) verified {
	result := verified{Node: n.Name, Address: n.Address}
	var err error
	result.Size, err = verifyCopy(ctx, c, n, len(n.Acknowledged)+1)
	if n.Alarm != "" && (err == nil || n.Records == 0) {
		err = errors.New("ALARM: " + n.Alarm)
	}
	for _, alarm := range n.Acknowledged {
		part := verifiedPart{Alarm: alarm}
		if alarm.Records > 0 {
			var failure error
			if part.Records, failure = verifyCopy(ctx, c, n, alarm.Part); failure != nil {
				part.Error, err = failure.Error(), cmp.Or(err, fmt.Errorf("part %d does not verify", alarm.Part))
			}
		}
		result.Frozen = append(result.Frozen, part)
	}
	if err != nil {
		result.Error = err.Error()
	}
	return result
}

func openCopy(ctx context.Context, c *operator.Client, name string, part int) (io.ReadCloser, error) {
	return c.API.Open(ctx, http.MethodGet, api.Path("/nodes/%s/audit?part=%s", name, fmt.Sprint(part)), nil, nil)
}

func verifyCopy(ctx context.Context, c *operator.Client, n operator.Node, part int) (int64, error) {
	export, err := openCopy(ctx, c, n.Address, part)
	if err != nil {
		return 0, err
	}
	defer export.Close()
	seal, err := audit.Verify(export, n.Keys.LogKey)
	return seal.Size, err
}
