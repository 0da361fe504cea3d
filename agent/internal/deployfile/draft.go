package deployfile

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/agent/internal/oci"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/transfer"
	"github.com/hutch/hutch/internal/yamlfile"
	"github.com/hutch/hutch/sync/desired"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/operator"
)

// Builder makes a file's parts.
type Builder struct {
	// Hub is given their data. If it is nil, the data is only measured.
	Hub *operator.Client
	// Archs are those that images are made for, unless the file says.
	Archs    []string
	Progress Progress
	Notify   func(line string)
}

// transferKeys are the config keys that images and models depend on. They go before those, and the others after, so
// that the old policy stays with the old tasks for as long as a transfer takes.
var transferKeys = []string{"limits", "retention", "infer", "fleet"}

// maxSize leaves room in a message for the signature, the handovers and base64.
const maxSize = 70 << 10

// Build returns the deployment with its parts in the order that they need.
func (b Builder) Build(ctx context.Context, f *File) (operator.Draft, error) {
	draft := operator.Draft{Deployment: desired.Deployment{Name: f.Name, Select: *f.Select, Rollout: f.Rollout}}
	if len(f.Secrets) > 0 {
		declared, _ := json.Marshal(f.Secrets)
		draft.Secrets = message.BlobOf(declared).SHA256
		draft.Values = func(node string) ([]api.Secret, error) {
			values, err := f.Secrets.Read(f.dir, node)
			return values, f.doc.Locate(err)
		}
	}
	for _, add := range []func(context.Context, *File) ([]desired.Part, error){b.releases, b.limits, b.images, b.models, b.config, b.tasks} {
		parts, err := add(ctx, f)
		if err != nil {
			return draft, f.doc.Locate(err)
		}
		draft.Parts = append(draft.Parts, parts...)
	}
	if encoded, _ := json.Marshal(draft.Deployment); len(encoded) > maxSize {
		return draft, f.doc.Locate(fmt.Errorf("its config and tasks come to %d KiB, and the most is %d (split it in two, or move data into tasks' inputs)",
			len(encoded)>>10+1, maxSize>>10))
	}
	return draft, nil
}

func (b Builder) stage(ctx context.Context, write func(io.Writer) error) (operator.Data, error) {
	if b.Hub == nil {
		return operator.Measure(write)
	}
	return b.Hub.Store(ctx, write)
}

// part is named after its claim.
func part(claim desired.Claim, kind message.Kind, body any, data operator.Data) desired.Part {
	encoded, _ := json.Marshal(body)
	return desired.Part{Name: string(claim), Claims: []desired.Claim{claim}, Kind: kind, Body: encoded, Data: data.Blob}
}

func (b Builder) releases(ctx context.Context, f *File) (parts []desired.Part, _ error) {
	for _, r := range f.releases {
		if b.Hub != nil {
			if err := r.Upload(ctx, b.Hub); err != nil {
				return nil, yamlfile.At(err, "hutch")
			}
		}
		p := part(desired.NewClaim(desired.Release, "release"), message.KindUpgrade, r.Body, operator.Data{})
		p.Arch, p.More = r.Body.Arch, r.Blobs()
		parts = append(parts, p)
	}
	return parts, nil
}

func (b Builder) limits(_ context.Context, f *File) ([]desired.Part, error) {
	return f.apply("limits", f.goesEarly, nil)
}

func (b Builder) config(_ context.Context, f *File) ([]desired.Part, error) {
	return f.apply("config", func(key string) bool { return !f.goesEarly(key) }, slices.Sorted(maps.Keys(f.Secrets)))
}

func (f *File) goesEarly(key string) bool {
	return len(f.Images)+len(f.Models) > 0 && slices.Contains(transferKeys, key)
}

// apply returns the part for some of the config's keys and some secrets, unless there are none.
func (f *File) apply(name string, pick func(key string) bool, secrets []string) ([]desired.Part, error) {
	keys := slices.DeleteFunc(slices.Clone(f.keys), func(key string) bool { return !pick(key) })
	p := desired.Part{Name: name, Kind: message.KindApply}
	for _, key := range keys {
		p.Claims = append(p.Claims, desired.NewClaim(desired.ConfigKey, key))
	}
	for _, secret := range secrets {
		p.Claims = append(p.Claims, desired.NewClaim(desired.Secret, secret))
	}
	if len(p.Claims) == 0 {
		return nil, nil
	}
	picked, err := f.config.Pick(keys...).Bytes()
	p.Body, _ = json.Marshal(message.Apply{Config: string(picked)})
	return []desired.Part{p}, err
}

func (b Builder) images(ctx context.Context, f *File) (parts []desired.Part, _ error) {
	archs := f.Arch
	if len(archs) == 0 {
		archs = b.Archs
	}
	for _, name := range slices.Sorted(maps.Keys(f.Images)) {
		if len(archs) == 0 {
			return nil, yamlfile.At(errors.New("no node has yet said what its images must be for (add arch: arm64, or amd64)"), "images")
		}
		for _, arch := range archs {
			p, err := b.image(ctx, f, name, arch, len(archs) > 1)
			if errors.Is(err, ErrOneArch) {
				err = fmt.Errorf("%w (give each a deployment of its own)", err)
			}
			if err != nil {
				return nil, yamlfile.At(fmt.Errorf("image %s: %w", name, err), "images", name)
			}
			parts = append(parts, p)
		}
	}
	return parts, nil
}

func (b Builder) image(ctx context.Context, f *File, name, arch string, mixedNodes bool) (desired.Part, error) {
	from, find := f.path(f.Images[name]), oci.Open
	if _, err := os.Stat(from); err != nil {
		from, find = f.Images[name], oci.Pull
	}
	source, err := find(ctx, from, arch)
	if err != nil {
		return desired.Part{}, err
	}
	body, data, err := PushImage(ctx, b.stage, name, source, mixedNodes, b.Progress)
	p := part(desired.NewClaim(desired.Image, name), message.KindPush, body, data)
	p.Arch = arch
	return p, err
}

// models puts those with a detector last, since a node tries each model as it comes.
func (b Builder) models(ctx context.Context, f *File) (parts []desired.Part, _ error) {
	names := slices.Sorted(maps.Keys(f.Models))
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(f.Models[a].Detector, f.Models[b].Detector) })
	for _, name := range names {
		files, err := model.OpenFiles(f.path(f.Models[name].File), f.models[name].Settings.Format)
		if err != nil {
			return nil, yamlfile.At(err, "models", name)
		}
		body, data, err := PushModel(ctx, b.stage, name, f.models[name], files)
		if err := cmp.Or(err, files.Close()); err != nil {
			return nil, yamlfile.At(err, "models", name)
		}
		parts = append(parts, part(desired.NewClaim(desired.Model, name), message.KindPush, body, data))
	}
	return parts, nil
}

func (b Builder) tasks(ctx context.Context, f *File) (parts []desired.Part, _ error) {
	for i, spec := range f.specs {
		// Undated, so that a fresh checkout of the same files is no change.
		body, data, err := Dispatch(ctx, b.stage, spec, transfer.Inputs{Undated: true, Notify: b.Notify})
		if err != nil {
			return nil, yamlfile.At(err, "tasks", i)
		}
		parts = append(parts, part(desired.NewClaim(desired.Schedule, spec.Name), message.KindDispatch, body, data))
	}
	return parts, nil
}
