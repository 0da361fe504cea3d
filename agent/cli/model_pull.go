package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/agent/internal/huggingface"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/text"
)

// pulledModel is what hutch model pull prints.
type pulledModel struct {
	api.Model
	Reference string `json:"reference"` // pulls the same model again
}

func pullModelCommand() *cobra.Command {
	const short = "Fetch a model from Hugging Face, and add it"
	var out printer
	var p modelPull
	cmd := out.flag(command("pull [NAME] REFERENCE", short, 1, 2, func(ctx context.Context, node *api.Client, args []string) (err error) {
		if p.ref, err = huggingface.Parse(args[len(args)-1]); err != nil {
			return err
		}
		p.node, p.name = node, p.ref.Name()
		if len(args) == 2 {
			p.name = args[0]
		}
		pulled, err := p.run(ctx)
		if err != nil {
			return fmt.Errorf("pull %s: %w", p.ref.Repo, err)
		}
		return out.print(pulled, func() { showModel(pulled.Model, []string{"pinned as", text.Line(pulled.Reference)}) })
	}))
	cmd.Long = short + ".\n\nREFERENCE is OWNER/REPO[/FILE][@REVISION][@sha256:DIGEST], or the address of the file's page."
	cmd.Example = "  hutch model pull embed Xenova/all-MiniLM-L6-v2/onnx/model.onnx\n  hutch model pull chat OWNER/REPO-GGUF:Q4_K_M"
	p.flags.declare(cmd.Flags())
	cmd.Flags().BoolVar(&p.bare, "bare", false, "take no labels or settings but those of the flags")
	return cmd
}

// modelPull is one run of hutch model pull. The node itself never contacts Hugging Face, and never sees the token.
type modelPull struct {
	node  *api.Client
	name  string
	ref   huggingface.Reference
	flags modelFlags
	bare  bool
}

func (p modelPull) run(ctx context.Context) (pulledModel, error) {
	if err := model.CheckName(p.name); err != nil {
		return pulledModel{}, err
	}
	added, reused, err := p.reuse(ctx, p.ref.Digest, p.keepingSettings)
	if reused || err != nil {
		return pulledModel{added, p.ref.String()}, err
	}
	hub, err := huggingface.NewHub()
	if err != nil {
		return pulledModel{}, err
	}
	defer hub.Close()
	found, err := hub.Find(ctx, p.ref)
	if err != nil {
		return pulledModel{}, err
	}
	defer found.Close()
	added, err = p.fetch(ctx, found)
	found.Reference.Digest = added.Digest
	return pulledModel{added, found.Reference.String()}, err
}

// keepingSettings describes a copy of a model that differs from it only as the flags say.
func (p modelPull) keepingSettings(have api.Model) (api.NewModel, error) {
	p.flags.settings.Format = cmp.Or(p.flags.settings.Format, have.Settings.Format)
	given, err := p.flags.parse("")
	if !p.bare {
		given.Settings = given.Settings.Or(have.Settings)
		given.Settings.Detector = cmp.Or(given.Settings.Detector, have.Settings.Detector)
		given.Settings.Context = cmp.Or(given.Settings.Context, have.Settings.Context)
		given.CopyLabels = given.Labels == nil
	}
	return given, err
}

// reuse adds the model from the node's own copy, if that has a sound one with the digest.
func (p modelPull) reuse(ctx context.Context, digest string, describe func(api.Model) (api.NewModel, error)) (added api.Model, reused bool, _ error) {
	have, err := p.find(ctx, digest)
	if have == nil {
		return added, false, err
	}
	given, err := describe(*have)
	if err != nil {
		return added, false, err
	}
	given.Copy, given.Digest, given.Manifest = have.Name, digest, model.Manifest{}
	if added, err = p.node.AddModel(ctx, p.name, given, nil); err == nil {
		say("the node has this model already")
		return added, true, nil
	}
	if still, findErr := p.find(ctx, digest); still == nil && findErr == nil { // it has turned out to be damaged
		return added, false, nil
	}
	return added, false, err
}

// find prefers the model of the same name. It returns nil if the node has none with the digest that is sound.
func (p modelPull) find(ctx context.Context, digest string) (found *api.Model, _ error) {
	if digest == "" {
		return nil, nil
	}
	models, err := call[[]api.Model](ctx, p.node, http.MethodGet, "/models", nil)
	for _, m := range models {
		if m.Digest == digest && m.Problem == "" && (found == nil || m.Name == p.name) {
			found = &m
		}
	}
	return found, err
}

func (p modelPull) fetch(ctx context.Context, found *huggingface.Model) (api.Model, error) {
	given, err := p.flags.parse(found.Reference.File)
	if err != nil {
		return api.Model{}, err
	}
	isONNX := given.Settings.Format == model.ONNX
	if isONNX && !p.bare {
		if given.Settings, given.Labels, err = found.WithConfigs(ctx, given.Settings, given.Labels); err != nil {
			return api.Model{}, fmt.Errorf("%w (--bare does without it)", err)
		}
	}
	given.Manifest, given.Digest = found.Manifest, p.ref.Digest
	if err := p.node.CheckModel(ctx, p.name, given); err != nil {
		return api.Model{}, err
	}
	switch digest := found.FileDigest(); {
	case p.ref.Digest == "":
		added, reused, err := p.reuse(ctx, digest, func(api.Model) (api.NewModel, error) { return given, nil })
		if reused || err != nil {
			return added, err
		}
	case !isONNX && digest != "" && digest != p.ref.Digest:
		return api.Model{}, fmt.Errorf("%s has the digest %s, and not the one that was asked for, %s", found.Reference.File, digest, p.ref.Digest)
	}
	progress, end := showTransfer()
	defer end()
	if isONNX {
		if err := found.FindWeights(ctx, progress); err != nil {
			return api.Model{}, err
		}
		given.Manifest = found.Manifest
	}
	return p.node.AddModel(ctx, p.name, given, func(w io.Writer) error { return found.Send(ctx, w, progress) })
}
