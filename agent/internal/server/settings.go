package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/grant"
)

// settingsHandlers show and change secrets, hosts and the policy.
type settingsHandlers struct{ node.Parts }

func (h settingsHandlers) routes() []route {
	return []route{
		{"GET /v1/secrets", anyRole, h.listSecrets},
		{"POST /v1/secrets", roleAdmin, withJSON(h.setSecret)},
		{"DELETE /v1/secrets/{name}", roleAdmin, h.removeSecret},
		{"GET /v1/hosts", roleAdmin, h.listHosts},
		{"PUT /v1/hosts/{name}", roleAdmin, withJSON(h.setHost)},
		{"DELETE /v1/hosts/{name}", roleAdmin, h.removeHost},
		{"GET /v1/policy", roleAdmin, h.policy},
		{"GET /v1/preapproved", roleAdmin, h.preapproved},
	}
}

// auditedChange records an admin's change, and then makes it.
func auditedChange(n node.Parts, c *call, apply func() error, format string, args ...any) (any, error) {
	record := audit.Record{Kind: audit.Config, Principal: c.Name, Detail: fmt.Sprintf(format, args...)}
	if err := n.DB.Append(record); err != nil {
		return nil, err
	}
	err := apply()
	if err != nil {
		record.Detail += ": failed"
		return nil, errors.Join(errkind.Invalid(err), n.DB.Append(record))
	}
	n.Proposals.Retry() // this may be what an approved write was lacking
	return nil, nil
}

// withConfig gives a handler the node's configuration, unless that is broken.
func withConfig(n node.Parts, h func(*config.Config) (any, error)) (any, error) {
	cfg, err := n.Config.Current()
	if err != nil {
		return nil, err
	}
	return h(cfg)
}

func (h settingsHandlers) listSecrets(c *call) (any, error) {
	return withConfig(h.Parts, func(cfg *config.Config) (any, error) { return h.Secrets.List(cfg), nil })
}

func (h settingsHandlers) setSecret(c *call, s api.Secret) (any, error) {
	if err := s.Normalize(); err != nil {
		return nil, errkind.Invalid(err)
	}
	return withConfig(h.Parts, func(cfg *config.Config) (any, error) {
		if _, renewing := cfg.Secrets[s.Name]; renewing {
			return nil, errkind.Invalid(fmt.Errorf("secret %s comes from secrets: in hutch.yaml; remove it there first", s.Name))
		}
		var hosts []string
		for _, binding := range s.Hosts {
			hosts = append(hosts, binding.Host)
		}
		return auditedChange(h.Parts, c, func() error { return h.Secrets.Set(s) }, "set secret %s for %s", s.Name, strings.Join(hosts, ", "))
	})
}

func (h settingsHandlers) removeSecret(c *call) (any, error) {
	name := c.Path("name")
	return auditedChange(h.Parts, c, func() error { return h.Secrets.Remove(name) }, "remove secret %s", name)
}

func (h settingsHandlers) listHosts(c *call) (any, error) {
	return withConfig(h.Parts, func(cfg *config.Config) (any, error) {
		hosts := []api.Host{}
		for _, name := range slices.Sorted(maps.Keys(cfg.Hosts)) {
			hosts = append(hosts, api.Host{Name: name, HostSettings: cfg.Hosts[name]})
		}
		return hosts, nil
	})
}

func (h settingsHandlers) setHost(c *call, host api.Host) (any, error) {
	name := c.Path("name")
	if host.CA != "" {
		return nil, errkind.Invalid(errors.New("the API takes no paths: give the certificates as ca_pem"))
	}
	apply := func() error { return h.Config.SetHost(name, host.HostSettings, []byte(host.CAPEM)) }
	return auditedChange(h.Parts, c, apply, "add host %s at %q", name, host.Address)
}

func (h settingsHandlers) removeHost(c *call) (any, error) {
	name := c.Path("name")
	return auditedChange(h.Parts, c, func() error { return h.Config.RemoveHost(name) }, "remove host %s", name)
}

// policy sends the ceiling's lines, or null where there is none.
func (h settingsHandlers) policy(c *call) (any, error) {
	return withConfig(h.Parts, func(cfg *config.Config) (any, error) {
		if cfg.Ceiling() == nil {
			return json.RawMessage("null"), nil
		}
		return append([]grant.Rule{}, cfg.Ceiling().Rules()...), nil
	})
}

func (h settingsHandlers) preapproved(*call) (any, error) {
	return withConfig(h.Parts, func(cfg *config.Config) (any, error) { return append([]grant.Rule{}, cfg.Preapproved...), nil })
}
