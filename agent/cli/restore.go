package cli

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/agent/internal/bridge"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/backup"
	"github.com/hutch/hutch/internal/home"
)

type restoreFlags struct{ replace, alone bool }

func restoreCommand() *cobra.Command {
	var f restoreFlags
	cmd := command("restore FILE", "Put a stopped node or hub back from a backup, in a new epoch; - is standard input", 1, 1,
		func(_ context.Context, _ *api.Client, args []string) (err error) {
			file := os.Stdin
			if args[0] != "-" {
				if file, err = os.Open(args[0]); err != nil {
					return err
				}
				defer file.Close()
			}
			from, err := backup.Open(file)
			if err != nil {
				return err
			}
			return f.restore(from)
		})
	cmd.Flags().BoolVar(&f.replace, "replace", false, "move aside the node or hub that is there")
	cmd.Flags().BoolVar(&f.alone, "alone", false, "take the node out of its fleet, so that it does not replace the original there")
	return cmd
}

func (f restoreFlags) restore(from *backup.Reader) error {
	if f.alone && from.Kind != backup.Node {
		return fmt.Errorf("--alone is for a node, and this is a backup of a %s", from.Kind)
	}
	dir, err := folderOf(from.Kind)
	if err != nil {
		return err
	}
	var changes [][]string
	aside, err := from.Restore(backup.Target{Dir: dir, Replace: f.replace, NewEpoch: func(unpacked home.Dir) (err error) {
		if from.Kind == backup.Hub {
			changes, err = newHubEpoch(unpacked)
		} else {
			changes, err = f.newNodeEpoch(unpacked, from.Taken)
		}
		return err
	}})
	if err != nil {
		return err
	}
	rows := append([][]string{{"Restored", fmt.Sprintf("the %s in %s, as of %s", from.Kind, dir, from.Taken.Format(time.RFC3339))}}, changes...)
	if aside != "" {
		rows = append(rows, []string{"Before", aside + " (remove it once all is well; start nothing in it)"})
	}
	table(rows...)
	return nil
}

func (f restoreFlags) newNodeEpoch(dir home.Dir, taken time.Time) ([][]string, error) {
	epoch, address, err := bridge.NewEpoch(dir, taken, f.alone)
	if err != nil {
		return nil, err
	}
	rows := [][]string{
		{"Tasks", fmt.Sprint(epoch.Tasks, " were live, and have failed")},
		{"Proposals", fmt.Sprint(epoch.Proposals, " were open, and are unknown (see hutch proposals and hutch settle)")},
		{"Schedules", fmt.Sprint(epoch.Schedules, " go on; each write needs a person until its schedule is installed again")},
	}
	if address != "" {
		rows = append(rows, []string{"Fleet", "it enrols by itself as " + address + ", and the hub keeps its earlier log"})
	}
	return rows, nil
}

func newHubEpoch(dir home.Dir) ([][]string, error) {
	dropped, err := askHelper(hubProgram, "new-epoch", string(dir))
	return [][]string{
		{"Commands", fmt.Sprint(dropped, " were waiting, and are dropped (see hutch fleet commands --all)")},
		{"Next", "hutch hub serve; the nodes refill it. Revoke again any node that was revoked after the backup"},
	}, err
}
