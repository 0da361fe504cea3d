package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/agent/internal/deployfile"
	"github.com/hutch/hutch/agent/internal/oci"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/operator"
)

const pushTimeout = units.Duration(5 * time.Minute)

func pushCommand() *cobra.Command {
	return group("push", "Send images and models to nodes; a node fetches only what it lacks, and resumes after a cut", pushImageCommand(), pushModelCommand())
}

// stagedPush is a push whose data the hub has.
type stagedPush struct {
	body message.Push
	data operator.Data
}

// announce says how large a push is.
func announce(body message.Push, data operator.Data, err error) (stagedPush, error) {
	if err == nil {
		say("%s %s is %s on the link", body.What, body.Name, byteCount(data.Size))
	}
	return stagedPush{body, data}, err
}

func pushImageCommand() *cobra.Command {
	const short = "Send what hutch image import or pull takes, for each node's architecture"
	var sender multiSend
	cmd := fleetAction("image PATH NAME | REFERENCE [NAME]", short, 1, 2, func(ctx context.Context, c *operator.Client, args []string) error {
		from, name, find := args[0], args[len(args)-1], oci.Open
		if _, err := os.Stat(from); err != nil && deployfile.IsReference(from) {
			find = oci.Pull
		} else if len(args) == 1 {
			return cmp.Or(err, errors.New("give the image a name after its path"))
		}
		nodes, err := sender.every(ctx, c)
		if err := cmp.Or(c.NeedAdmin(), err); err != nil {
			return err
		}
		pushes := map[string]stagedPush{}
		for _, n := range nodes {
			if _, staged := pushes[n.Arch]; staged || n.Arch == "" {
				continue
			}
			source, err := find(ctx, from, n.Arch)
			if err != nil {
				return fmt.Errorf("for %s: %w", n.Name, err)
			}
			mixed := slices.ContainsFunc(nodes, func(other operator.Node) bool { return other.Arch != "" && other.Arch != n.Arch })
			if pushes[n.Arch], err = stageImage(ctx, c, source, name, mixed); err != nil {
				return err
			}
		}
		return sender.send(ctx, c, nodes, message.KindPush, func(n operator.Node) (any, operator.Data, error) {
			if n.Arch == "" {
				return nil, operator.Data{}, errors.New("it has not yet reported its architecture")
			}
			return pushes[n.Arch].body, pushes[n.Arch].data, nil
		})
	})
	return sender.add(cmd, pushTimeout)
}

func stageImage(ctx context.Context, c *operator.Client, source *oci.Source, name string, mixedNodes bool) (stagedPush, error) {
	progress, end := showProgress()
	body, data, err := deployfile.PushImage(ctx, c.Stage, name, source, mixedNodes, progress)
	end()
	if errors.Is(err, deployfile.ErrOneArch) {
		err = fmt.Errorf("%w (choose those of one)", err)
	}
	return announce(body, data, err)
}

func pushModelCommand() *cobra.Command {
	const short = "Send a model; each node checks that it loads, as hutch model add does"
	var sender multiSend
	var flags modelFlags
	cmd := fleetAction("model NAME FILE", short, 2, 2, func(ctx context.Context, c *operator.Client, args []string) error {
		given, err := flags.read(args[1])
		if err := cmp.Or(c.NeedAdmin(), model.CheckName(args[0]), err); err != nil {
			return err
		}
		files, err := gatherModel(args[1], given.Settings.Format)
		if err != nil {
			return err
		}
		defer files.Close()
		nodes, err := sender.every(ctx, c)
		if err != nil {
			return err
		}
		var p stagedPush
		if slices.ContainsFunc(nodes, func(n operator.Node) bool { return checkModelFits(n, files.Total()) == nil }) {
			if p, err = announce(deployfile.PushModel(ctx, c.Stage, args[0], given, files)); err != nil {
				return err
			}
		}
		return sender.send(ctx, c, nodes, message.KindPush, func(n operator.Node) (any, operator.Data, error) {
			return p.body, p.data, checkModelFits(n, files.Total())
		})
	})
	cmd.Example = "  hutch fleet push model ocr rec.onnx --labels keys.txt --label site=north"
	flags.declare(cmd.Flags())
	return sender.add(cmd, pushTimeout)
}

// checkModelFits goes by a node's status only if that is current, and no config that raises the limit can be on its way.
// Otherwise the node decides, before it fetches the model.
func checkModelFits(n operator.Node, size int64) error {
	if n.ModelMemory == 0 || !n.Online || n.Waiting > 0 {
		return nil
	}
	if err := model.CheckSize(size, n.ModelMemory); err != nil {
		return fmt.Errorf("by the node's last status, %w", err)
	}
	return nil
}
