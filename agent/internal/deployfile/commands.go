package deployfile

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/agent/internal/oci"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/internal/transfer"
	"github.com/hutch/hutch/internal/yamlfile"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/operator"
)

// Stage takes a command's data, as operator.Client.Stage does.
type Stage func(ctx context.Context, write func(io.Writer) error) (operator.Data, error)

// DescribeModel returns what a node needs beside a model's file. labels is the path of a file, or "".
func DescribeModel(file, labels string, settings model.Settings) (given api.NewModel, err error) {
	given.Settings = settings
	given.Settings.File, given.Settings.Labels, given.Settings.Format = "", "", cmp.Or(settings.Format, model.FormatOf(file))
	if labels != "" {
		list, err := os.Open(labels)
		if err != nil {
			return given, yamlfile.At(err, "labels")
		}
		defer list.Close()
		if given.Labels, err = model.ReadLabels(list); err != nil {
			return given, yamlfile.At(fmt.Errorf("%s: %w", labels, err), "labels")
		}
	}
	if err := given.Settings.Validate(); err != nil {
		return given, err
	}
	given.Settings, given.Labels, err = model.WithConfigs(file, given.Settings, given.Labels)
	return given, err
}

func push(what, name string, settings any) message.Push {
	encoded, _ := json.Marshal(settings)
	return message.Push{What: what, Name: name, Settings: encoded}
}

// PushModel makes the command for a model.
func PushModel(ctx context.Context, stage Stage, name string, given api.NewModel, files *model.Files) (message.Push, operator.Data, error) {
	labels, hash := api.LabelsLine(given.Labels), sha256.New()
	data, err := stage(ctx, func(w io.Writer) error {
		if _, err := w.Write(labels); err != nil {
			return err
		}
		return files.WriteStored(io.MultiWriter(w, hash))
	})
	settings := api.PushedModel{Settings: given.Settings, Digest: fmt.Sprintf("sha256:%x", hash.Sum(nil)), Labels: message.BlobOf(labels).SHA256}
	return push(api.PushModel, name, settings), data, err
}

// IsReference reports whether what is no file is to be pulled from a registry.
func IsReference(from string) bool {
	return oci.IsReference(from) && !strings.ContainsAny(from[:1], "./")
}

// ErrOneArch refuses an image that says nothing of its architecture, for nodes that have several.
var ErrOneArch = errors.New("a root folder or tar suits one architecture, and these nodes have several")

// Progress is told how far the packing of an image has come.
type Progress = func(layer, layers int, done, total int64)

// PushImage makes the command for an image, and closes its source.
func PushImage(ctx context.Context, stage Stage, name string, source *oci.Source, mixedNodes bool, progress Progress) (message.Push, operator.Data, error) {
	defer source.Close()
	settings := api.PushedImage{Arch: source.Meta.Arch, Digest: oci.Digest(source.Meta)}
	if settings.Digest == "" && mixedNodes {
		return message.Push{}, operator.Data{}, ErrOneArch
	}
	data, err := stage(ctx, func(w io.Writer) error { return source.Pack(w, progress) })
	return push(api.PushImage, name, settings), data, err
}

// Dispatch makes the command for a task. One that is too large for its message goes in the data, before its inputs.
func Dispatch(ctx context.Context, stage Stage, spec *task.Spec, inputs transfer.Inputs) (message.Dispatch, operator.Data, error) {
	inputs.Paths = spec.Inputs
	pack, err := inputs.Packer()
	sent := *spec
	sent.Inputs = nil // the paths on this machine stay private
	encoded, encodeErr := json.Marshal(sent)
	if err := cmp.Or(err, encodeErr); err != nil {
		return message.Dispatch{}, operator.Data{}, err
	}
	if len(encoded) <= message.MaxSize/4 {
		data, err := stage(ctx, pack)
		return message.Dispatch{Task: encoded}, data, err
	}
	data, err := stage(ctx, func(w io.Writer) error {
		if _, err := w.Write(append(encoded, '\n')); err != nil || pack == nil {
			return err
		}
		return pack(w)
	})
	return message.Dispatch{}, data, err
}
