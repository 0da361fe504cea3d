package server

import (
	"fmt"

	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/agent/internal/oci"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
)

// imageHandlers list, import and remove images.
type imageHandlers struct{ node.Parts }

func (h imageHandlers) routes() []route {
	return []route{
		{"GET /v1/images", anyRole, h.list},
		{"PUT /v1/images/{name}", roleAdmin, h.add},
		{"DELETE /v1/images/{name}", roleAdmin, h.remove},
	}
}

func (h imageHandlers) list(c *call) (any, error) {
	return h.Health.ListImages(c.Context()), nil
}

func (h imageHandlers) add(c *call) (any, error) {
	return withConfig(h.Parts, func(cfg *config.Config) (any, error) {
		if err := h.DB.Admit(c.Context()); err != nil {
			return nil, err
		}
		content, stored := h.Budget.Spool(c.body)
		defer stored()
		made, err := oci.Receive(c.Context(), h.Images, c.Path("name"), int64(cfg.Limits.Image), content)
		if err != nil {
			return nil, errkind.Invalid(err)
		}
		detail := fmt.Sprintf("import image %s from %s", made.Name, made.Source)
		return made, h.DB.Append(audit.Record{Kind: audit.Config, Principal: c.Name, Image: made.Digest, Detail: detail})
	})
}

func (h imageHandlers) remove(c *call) (any, error) {
	name := c.Path("name")
	return auditedChange(h.Parts, c, func() error { return h.Images.Remove(name) }, "remove image %s", name)
}
