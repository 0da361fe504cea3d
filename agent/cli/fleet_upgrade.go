package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/operator"
)

// upgradeTimeout allows for a transfer, and for a trial that fails twice.
const upgradeTimeout = units.Duration(20 * time.Minute)

func upgradeCommand() *cobra.Command {
	const short = "Send a release of hutch, one for each architecture; a node keeps it only if it reaches the hub and runs a VM"
	var sender multiSend
	cmd := fleetAction("upgrade RELEASE...", short, 1, -1, func(ctx context.Context, c *operator.Client, paths []string) error {
		nodes, err := sender.every(ctx, c)
		if err := cmp.Or(c.NeedAdmin(), err); err != nil {
			return err
		}
		var releases []*operator.Release
		indexOf := func(arch string) int {
			return slices.IndexFunc(releases, func(r *operator.Release) bool { return r.Body.Arch == arch })
		}
		for _, path := range paths {
			r, err := operator.ReadRelease(path)
			if err != nil {
				return err
			}
			defer r.Close()
			if indexOf(r.Body.Arch) >= 0 {
				return fmt.Errorf("%s is a second release for %s (give one for each architecture)", path, r.Body.Arch)
			}
			releases = append(releases, r)
		}
		for _, r := range releases {
			say("hutch %s for %s is %s on the link, less what a node has already", r.Body.Version, r.Body.Arch, byteCount(r.Body.Pack.Size))
			if err := r.Upload(ctx, c); err != nil {
				return err
			}
		}
		return sender.send(ctx, c, nodes, message.KindUpgrade, func(n operator.Node) (any, operator.Data, error) {
			if n.Arch == "" && len(releases) > 1 {
				return nil, operator.Data{}, errors.New("it has not yet reported its architecture")
			}
			// A node that none of them suits refuses the first, so that the hub has the cause.
			return releases[max(indexOf(n.Arch), 0)].Body, operator.Data{}, nil
		})
	})
	cmd.Example = "  hutch fleet upgrade hutch-1.2.0-linux-arm64.tar.gz --label ring=canary"
	return sender.add(cmd, upgradeTimeout)
}
