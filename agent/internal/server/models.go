package server

import (
	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
)

// modelHandlers manage models, and run one for an admin.
type modelHandlers struct{ node.Parts }

func (h modelHandlers) routes() []route {
	return []route{
		{"GET /v1/models", anyRole, h.list},
		{"PUT /v1/models/{name}", roleAdmin, h.add},
		{"POST /v1/models/{name}/check", roleAdmin, h.check},
		{"DELETE /v1/models/{name}", roleAdmin, h.remove},
		{"POST /v1/models/{name}/run", roleAdmin, h.run},
	}
}

func (h modelHandlers) list(c *call) (any, error) {
	return withConfig(h.Parts, func(*config.Config) (any, error) {
		models := []api.Model{}
		for _, name := range h.Models.Names() {
			described, err := h.Models.Describe(name)
			if err != nil {
				described = api.Model{Name: name, Problem: err.Error()}
			}
			models = append(models, described)
		}
		return models, nil
	})
}

func (h modelHandlers) check(c *call) (any, error) {
	var given api.NewModel
	if err := c.decode(&given, api.MaxNewModel); err != nil {
		return nil, err
	}
	if err := h.Models.Check(c.Path("name"), given); err != nil {
		return nil, err
	}
	return nil, h.Budget.Check(given.Total())
}

func (h modelHandlers) add(c *call) (any, error) {
	var given api.NewModel
	if err := c.decode(&given, api.MaxNewModel); err != nil {
		return nil, err
	}
	content, stored := h.Budget.Spool(c.body)
	defer stored()
	return h.Models.Add(c.Context(), c.Name, c.Path("name"), given, content)
}

func (h modelHandlers) remove(c *call) (any, error) {
	name := c.Path("name")
	return auditedChange(h.Parts, c, func() error { return h.Models.Remove(name) }, "remove model %s", name)
}

func (h modelHandlers) run(c *call) (any, error) {
	return h.Models.Classify(c.Context(), c.Name, c.Path("name"), c.body)
}
