package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/yamlfile"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/seal"
	"github.com/hutch/hutch/sync/view"
)

// Plan is a file for hutch fleet apply.
type Plan struct {
	Version int                      `json:"version" yamlfile:"nonzero"`
	Secrets map[string]plannedSecret `json:"secrets"`

	file   *yamlfile.Document
	dir    string
	config []byte
}

// ReadPlan checks a file, whose paths start at its folder.
func ReadPlan(path string, data []byte) (p *Plan, err error) {
	p = &Plan{dir: filepath.Dir(path)}
	if p.file, err = yamlfile.Parse(path, data); err != nil {
		return nil, err
	}
	own := []string{"version", "secrets"}
	p.config, err = config.Portable(p.file, p.dir)
	switch err = cmp.Or(p.file.Only(slices.Concat(own, config.FleetKeys)...), p.file.Pick(own...).Decode(p), err); {
	case errors.Is(err, yamlfile.ErrUnknownKey):
		return nil, fmt.Errorf("%w; if the file is for a newer hutch, upgrade this one", err)
	case err != nil:
		return nil, err
	case p.Version < 0:
		return nil, p.file.Locate(yamlfile.At(errors.New("version must be more than 0"), "version"))
	case len(p.Secrets) == 0 && !slices.ContainsFunc(config.FleetKeys, p.file.Has):
		return nil, fmt.Errorf("%s has nothing to apply (its keys can be secrets, %s)", path, strings.Join(config.FleetKeys, ", "))
	}
	return p, nil
}

// For returns the command for a node, with the secrets that only it can read. It has no version yet.
func (p *Plan) For(n Node) (message.Apply, error) {
	var secrets []api.Secret
	for _, name := range slices.Sorted(maps.Keys(p.Secrets)) {
		s, err := p.Secrets[name].read(name, p.dir, n.Name)
		if err != nil {
			return message.Apply{}, p.file.Locate(yamlfile.At(err, "secrets", name))
		}
		secrets = append(secrets, s)
	}
	sealed, err := seal.Secrets(secrets, n.Keys.Age)
	return message.Apply{Config: string(p.config), Secrets: sealed}, err
}

// plannedSecret says where the operator has a secret. No key takes the value itself, so the file can be shared.
type plannedSecret struct {
	Env    string `json:"env"`
	File   string `json:"file"`
	Cert   string `json:"cert"`
	Key    string `json:"key"`
	Remove bool   `json:"remove"`

	Hosts  []string `json:"hosts"`
	Header string   `json:"header"`
	Basic  string   `json:"basic"`
}

func (p plannedSecret) read(name, dir, node string) (s api.Secret, err error) {
	s.Name = name
	file := func(path string) api.SecretValue {
		path = strings.ReplaceAll(path, "{node}", node)
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		value, readErr := api.ReadSecretFile(path)
		err = cmp.Or(err, readErr)
		return value
	}
	switch first := cmp.Or(p.Env, p.File, p.Cert); {
	case p.Remove == (first != "") || first != p.Env+p.File+p.Cert || p.Key != "" && p.Cert == "":
		err = errors.New("it needs exactly one of env, file, cert (with key, if that is apart) and remove")
	case p.Remove:
		return s, grant.CheckSecretName(name)
	case p.Env != "":
		if s.Value = api.CleanSecret([]byte(os.Getenv(p.Env))); s.Value == "" {
			err = errors.New("the variable that env names is not set, or empty")
		}
	case p.File != "":
		s.Value = file(p.File)
	case p.Key != "":
		s.Certificate = file(p.Cert) + "\n" + file(p.Key) + "\n"
	default:
		s.Certificate = file(p.Cert) + "\n"
	}
	if p.Hosts == nil {
		p.Hosts = grant.SecretHosts(name)
	}
	if len(p.Hosts) == 0 {
		err = cmp.Or(err, errors.New("it is bound to no host (add hosts: [api.example.com])"))
	}
	if err != nil {
		return s, fmt.Errorf("secret %s: %w", name, err)
	}
	for _, host := range p.Hosts {
		s.Hosts = append(s.Hosts, api.Binding{Host: host, Header: p.Header, Basic: p.Basic})
	}
	err = s.Normalize()
	return s, err
}

// TakeVersion returns the wanted version of a config or, for 0, one above any so far. The
// operator's home remembers the highest, since nodes that are away have yet to report theirs.
func (c *Client) TakeVersion(ctx context.Context, wanted int64) (int64, error) {
	const maxTrusted = 1_000_000_000 // so that a lying hub cannot use up the numbers
	path := c.home.Path(folder, "config-version")
	stored, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	highest, _ := strconv.ParseInt(strings.TrimSpace(string(stored)), 10, 64) // if it is damaged, the nodes' reports stand in
	if wanted == 0 {
		nodes, err := Get[[]view.Node](ctx, c, "/nodes")
		if err != nil {
			return 0, err
		}
		for _, n := range nodes {
			highest = max(highest, min(n.ConfigVersion, maxTrusted))
		}
		wanted = highest + 1
	}
	return wanted, durable.WriteFile(path, fmt.Appendln(nil, max(highest, wanted)))
}
