package server

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/agent/internal/oci"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/grant"
)

func (c *call) status() (any, error) {
	status, err := c.Node.Status(c.ctx())
	status.Version, status.Principal, status.Roles = c.Version, c.Name, c.roles
	if c.Fleet != nil {
		status.Fleet = c.Fleet.Status()
	}
	return status, err
}

// stop's answer ends when the node does.
func (c *call) stop() (any, error) {
	_, err := c.Write([]byte("{}\n"))
	c.Stop()
	<-c.ctx().Done()
	return nil, err
}

// audit sends an export: the seal, and then every record that it signs.
func (c *call) audit() (any, error) {
	seal, err := c.Node.DB.Seal()
	if err != nil {
		return nil, err
	}
	out := bufio.NewWriterSize(c, 32<<10)
	if err = json.NewEncoder(out).Encode(seal); err == nil && !c.flag("head") {
		err = c.Node.DB.Each(seal.Pruned.Size, seal.Size, func(record []byte) error {
			_, err := out.Write(append(record, '\n'))
			return err
		})
	}
	return nil, errors.Join(err, out.Flush())
}

// change audits an admin's change before it is made.
func (c *call) change(apply func() error, format string, args ...any) (any, error) {
	record := audit.Record{Kind: audit.Config, Principal: c.Name, Detail: fmt.Sprintf(format, args...)}
	if err := c.Node.DB.Append(record); err != nil {
		return nil, err
	}
	err := apply()
	if err != nil {
		record.Detail += ": failed"
		return nil, errors.Join(node.Invalid(err), c.Node.DB.Append(record))
	}
	c.Node.Proposals.Retry() // this may be what an approved write was lacking
	return nil, nil
}

// configured gives a handler the node's configuration.
func (c *call) configured(h func(*config.Config) (any, error)) (any, error) {
	cfg, err := c.Node.Config.Current()
	if err != nil {
		return nil, err
	}
	return h(cfg)
}

func (c *call) listSecrets() (any, error) {
	return c.configured(func(cfg *config.Config) (any, error) { return c.Node.Secrets.List(cfg), nil })
}

func (c *call) setSecret(s api.Secret) (any, error) {
	if err := s.Normalize(); err != nil {
		return nil, node.Invalid(err)
	}
	return c.configured(func(cfg *config.Config) (any, error) {
		if _, renewing := cfg.Secrets[s.Name]; renewing {
			return nil, node.Invalid(fmt.Errorf("secret %s comes from secrets: in hutch.yaml; remove it there first", s.Name))
		}
		var hosts []string
		for _, binding := range s.Hosts {
			hosts = append(hosts, binding.Host)
		}
		return c.change(func() error { return c.Node.Secrets.Set(s) }, "set secret %s for %s", s.Name, strings.Join(hosts, ", "))
	})
}

func (c *call) removeSecret() (any, error) {
	name := c.r.PathValue("name")
	return c.change(func() error { return c.Node.Secrets.Remove(name) }, "remove secret %s", name)
}

func (c *call) listHosts() (any, error) {
	return c.configured(func(cfg *config.Config) (any, error) {
		hosts := []api.Host{}
		for _, name := range slices.Sorted(maps.Keys(cfg.Hosts)) {
			hosts = append(hosts, api.Host{Name: name, HostSettings: cfg.Hosts[name]})
		}
		return hosts, nil
	})
}

func (c *call) setHost(host api.Host) (any, error) {
	name := c.r.PathValue("name")
	if host.CA != "" {
		return nil, node.Invalid(errors.New("the API takes no paths: give the certificates as ca_pem"))
	}
	return c.change(func() error { return c.Node.Config.SetHost(name, host.HostSettings, []byte(host.CAPEM)) }, "add host %s at %q", name, host.Address)
}

func (c *call) removeHost() (any, error) {
	name := c.r.PathValue("name")
	return c.change(func() error { return c.Node.Config.RemoveHost(name) }, "remove host %s", name)
}

// policy sends the ceiling's lines, or null where there is none.
func (c *call) policy() (any, error) {
	return c.configured(func(cfg *config.Config) (any, error) {
		if cfg.Ceiling() == nil {
			return json.RawMessage("null"), nil
		}
		return append([]grant.Rule{}, cfg.Ceiling().Rules()...), nil
	})
}

func (c *call) listImages() (any, error) {
	return c.Node.ListImages(c.ctx()), nil
}

func (c *call) importImage() (any, error) {
	return c.configured(func(cfg *config.Config) (any, error) {
		if err := c.Node.DB.Admit(c.ctx()); err != nil {
			return nil, err
		}
		content, stored := c.Node.Store(c.body)
		defer stored()
		made, err := oci.Receive(c.ctx(), c.Node.Images, c.r.PathValue("name"), int64(cfg.Limits.Image), content)
		if err != nil {
			return nil, node.Invalid(err)
		}
		detail := fmt.Sprintf("import image %s from %s", made.Name, made.Source)
		return made, c.Node.DB.Append(audit.Record{Kind: audit.Config, Principal: c.Name, Image: made.Digest, Detail: detail})
	})
}

func (c *call) removeImage() (any, error) {
	name := c.r.PathValue("name")
	return c.change(func() error { return c.Node.Images.Remove(name) }, "remove image %s", name)
}
