package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/agent/internal/oci"
	"github.com/hutch/hutch/internal/api"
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

func newStagedPush(what, name string, settings any, data operator.Data) stagedPush {
	say("%s %s is %s on the link", what, name, byteCount(data.Size))
	encoded, _ := json.Marshal(settings)
	return stagedPush{message.Push{What: what, Name: name, Settings: encoded}, data}
}

func pushImageCommand() *cobra.Command {
	const short = "Send what hutch image import or pull takes, for each node's architecture"
	var sender multiSend
	cmd := fleetAction("image PATH NAME | REFERENCE [NAME]", short, 1, 2, func(ctx context.Context, c *operator.Client, args []string) error {
		from, name, find := args[0], args[len(args)-1], oci.Open
		if _, err := os.Stat(from); err != nil && oci.IsReference(from) && !strings.ContainsAny(from[:1], "./") {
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
	defer source.Close()
	settings := api.PushedImage{Arch: source.Meta.Arch, Digest: oci.Digest(source.Meta)}
	if settings.Digest == "" && mixedNodes {
		return stagedPush{}, errors.New("a root folder or tar suits one architecture, and these nodes have several (choose those of one)")
	}
	data, err := c.Stage(ctx, func(w io.Writer) error {
		progress, end := showProgress()
		defer end()
		return source.Pack(w, progress)
	})
	if err != nil {
		return stagedPush{}, err
	}
	return newStagedPush(api.PushImage, name, settings, data), nil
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
		nodes, err := sender.every(ctx, c)
		if err != nil {
			return err
		}
		p, err := stageModel(ctx, c, args[0], args[1], given)
		if err != nil {
			return err
		}
		return sender.send(ctx, c, nodes, message.KindPush, same(p.body, p.data))
	})
	cmd.Example = "  hutch fleet push model ocr rec.onnx --labels keys.txt --label site=north"
	flags.declare(cmd.Flags())
	return sender.add(cmd, pushTimeout)
}

func stageModel(ctx context.Context, c *operator.Client, name, path string, given api.NewModel) (stagedPush, error) {
	file, err := openFile(path)
	if err != nil {
		return stagedPush{}, err
	}
	defer file.Close()
	labels, hash := api.LabelsLine(given.Labels), sha256.New()
	data, err := c.Stage(ctx, func(w io.Writer) error {
		_, labelsErr := w.Write(labels)
		size, err := io.Copy(io.MultiWriter(w, hash), file)
		if err == nil && size == 0 {
			err = fmt.Errorf("%s is empty", path)
		}
		return cmp.Or(labelsErr, err)
	})
	if err != nil {
		return stagedPush{}, err
	}
	settings := api.PushedModel{Settings: given.Settings, Digest: fmt.Sprintf("sha256:%x", hash.Sum(nil)), Labels: message.BlobOf(labels).SHA256}
	return newStagedPush(api.PushModel, name, settings, data), nil
}
