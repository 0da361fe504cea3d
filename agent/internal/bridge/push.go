package bridge

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"

	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/agent/internal/oci"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/integrity"
	"github.com/hutch/hutch/sync/link"
	"github.com/hutch/hutch/sync/message"
)

// cargo is what a push brings.
type cargo interface {
	// screen refuses it before any of it is fetched, or reports whether the node lacks it.
	screen(cfg *config.Config, data message.Blob) (lacked bool, err error)
	// keep puts it under its name. The command has no data if the node did not lack it.
	keep(ctx context.Context, cfg *config.Config, c link.Command) error
	// stored identifies it, once the node has it.
	stored() identity
}

func (h *host) readPush(c link.Command) (cargo, *config.Config, error) {
	if !slices.Contains(h.member.Allows, link.AllowPush) && !slices.Contains(h.member.Allows, link.AllowApply) {
		return nil, nil, errors.New("this node takes no images or models from its fleet (join again on the board, with --allow push)")
	}
	order, err := decode[message.Push](c.Body)
	cfg, configErr := h.Config.Current()
	if err := cmp.Or(err, configErr); err != nil {
		return nil, nil, err
	}
	switch order.What {
	case api.PushImage:
		settings, err := decode[api.PushedImage](order.Settings)
		return pushedImage{h.Parts, order.Name, settings}, cfg, err
	case api.PushModel:
		settings, err := decode[api.PushedModel](order.Settings)
		return pushedModel{h.Parts, order.Name, settings}, cfg, err
	}
	return nil, nil, fmt.Errorf("hutch %s takes an image or a model, and no %.40q (is the push for a newer hutch?)", h.version, order.What)
}

func (h *host) screenPush(c link.Command) (needsData bool, err error) {
	pushed, cfg, err := h.readPush(c)
	if err != nil || c.Data == nil {
		return false, cmp.Or(err, errors.New("the push has no data"))
	}
	needsData, err = pushed.screen(cfg, *c.Data)
	if err != nil {
		return false, err
	}
	if !needsData {
		return false, h.keepReceipt(c, pushed.stored()) // now, since the command will not have its data later
	}
	if err := h.Budget.Check(2 * c.Data.Size); err != nil {
		return true, fmt.Errorf("a push needs twice its size: %w", err)
	}
	return true, nil
}

// checkPushUnclaimed leaves a body that makes no sense to readPush.
func (h *host) checkPushUnclaimed(c link.Command) error {
	order, _ := decode[message.Push](c.Body)
	return h.checkUnclaimed(c, order.What, order.Name)
}

func (h *host) push(ctx context.Context, c link.Command) (any, error) {
	defer h.link.Restate()
	pushed, cfg, err := h.readPush(c)
	if err := cmp.Or(err, h.checkPushUnclaimed(c)); err != nil {
		return nil, err
	}
	if c.IsRepair() && !h.awaitsRepair(c) {
		return map[string]bool{"skipped": true}, nil
	}
	var stored func()
	c.Content, stored = h.Budget.Spool(c.Content)
	defer stored()
	err = pushed.keep(ctx, cfg, c)
	if err == nil && c.Data != nil {
		err = h.keepReceipt(c, pushed.stored())
	}
	return map[string]bool{"skipped": c.Data == nil}, err
}

var errGone = errors.New("the node had it when the push came, and has it no longer (send it again)")

type pushedImage struct {
	node.Parts
	name string
	api.PushedImage
}

func (p pushedImage) screen(cfg *config.Config, data message.Blob) (bool, error) {
	have, err := p.Images.Get(p.name)
	same := err == nil && have.Arch == p.Arch && (oci.CameIn(have, data.SHA256) || p.Digest != "" && oci.Digest(have) == p.Digest)
	switch {
	case p.Arch != runtime.GOARCH:
		return false, fmt.Errorf("the image is for %.20q, and this node is %s", p.Arch, runtime.GOARCH)
	case have.BuiltIn:
		return false, fmt.Errorf("image %s is built in and cannot be replaced (choose another name)", p.name)
	case same && p.Images.Recheck(context.Background(), have, integrity.Now) == nil:
		return false, nil
	case data.Size > int64(cfg.Limits.Image):
		return false, fmt.Errorf("the image is larger than %v (raise limits.image)", cfg.Limits.Image)
	}
	return true, nil
}

func (p pushedImage) stored() identity { return imageIdentity(p.Parts, p.name) }

func (p pushedImage) keep(ctx context.Context, cfg *config.Config, c link.Command) error {
	if c.Data == nil {
		if have, err := p.Images.Get(p.name); err != nil || oci.Digest(have) != p.Digest {
			return errGone
		}
		return nil
	}
	if err := p.DB.Admit(ctx); err != nil {
		return err
	}
	made, err := oci.Unpack(ctx, p.Images, p.name, c.Data.SHA256, int64(cfg.Limits.Image), c.Content)
	if err != nil {
		return err
	}
	detail := fmt.Sprintf("import image %s from %s", made.Name, made.Source)
	return p.DB.Append(audit.Record{Kind: audit.Config, Principal: c.Principal(), Image: made.Digest, Detail: detail})
}

type pushedModel struct {
	node.Parts
	name string
	api.PushedModel
}

// own finds the node's copy, under whatever name it has one that is sound.
func (p pushedModel) own(ctx context.Context, pace integrity.Pace) (*model.Model, error) {
	for _, m := range p.Models.WithDigest(p.Digest) {
		if message.BlobOf(api.LabelsLine(m.Words)).SHA256 == p.Labels && m.Recheck(ctx, pace) == nil {
			return m, nil
		}
	}
	return nil, errGone
}

func (p pushedModel) screen(cfg *config.Config, data message.Blob) (bool, error) {
	if _, declared := cfg.Models[p.name]; declared {
		return false, fmt.Errorf("model %s comes from models: in the node's hutch.yaml (take another name)", p.name)
	}
	if err := cmp.Or(model.CheckName(p.name), p.Settings.Validate()); err != nil {
		return false, err
	}
	if err := model.CheckSize(data.Size, p.Models.MaxSize()); err != nil {
		return false, err
	}
	have, _ := p.own(context.Background(), integrity.Now)
	return have == nil, nil
}

func (p pushedModel) stored() identity { return identity{Digest: p.Digest} }

func (p pushedModel) keep(ctx context.Context, _ *config.Config, c link.Command) error {
	given := api.NewModel{Settings: p.Settings, Digest: p.Digest}
	var weights io.Reader
	if c.Data == nil {
		have, err := p.own(ctx, integrity.Never)
		if err != nil {
			return err
		}
		given.Copy, given.Labels = have.Name, have.Words
	} else {
		head := bufio.NewReader(io.LimitReader(c.Content, api.MaxNewModel))
		if line, err := head.ReadBytes('\n'); err != nil || json.Unmarshal(line, &given.Labels) != nil {
			return errors.New("the push does not start with the model's labels")
		}
		weights = io.MultiReader(head, c.Content)
	}
	if have := p.Models.Added(p.name); have != nil && c.IsRepair() { // its settings may have been changed on the board
		given.Settings, given.Labels = have.Settings, have.Words
		given.Settings.File = ""
	}
	_, err := p.Models.Add(ctx, c.Principal(), p.name, given, weights)
	return err
}
