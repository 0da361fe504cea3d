package operator

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/yamlfile"
)

// SecretSources is the key secrets of a config or a deployment. Its errors are for yamlfile's Locate.
type SecretSources map[string]SecretSource

// Read returns the values for a node, by name. Paths start at dir.
func (sources SecretSources) Read(dir, node string) (secrets []api.Secret, _ error) {
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		s, err := sources[name].read(name, dir, node)
		if err != nil {
			return nil, yamlfile.At(err, "secrets", name)
		}
		secrets = append(secrets, s)
	}
	return secrets, nil
}

// Check is Read for no node in particular, so it passes over a missing file that has a node's name in it.
func (sources SecretSources) Check(dir string) error {
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		source := sources[name]
		_, err := source.read(name, dir, nodeMark)
		if eachNode := strings.Contains(source.File+source.Cert+source.Key, nodeMark); err != nil && (!eachNode || !errors.Is(err, fs.ErrNotExist)) {
			return yamlfile.At(err, "secrets", name)
		}
	}
	return nil
}

var errNoHost = errors.New("it is bound to no host (add hosts: [api.example.com])")

// nodeMark stands for each node's name in a path.
const nodeMark = "{node}"

// SecretSource says where the operator has a secret. No key takes the value itself, so the file can be shared.
type SecretSource struct {
	Env    string      `json:"env"`
	File   string      `json:"file"`
	Cert   string      `json:"cert"`
	Key    string      `json:"key"`
	OAuth2 *api.OAuth2 `json:"oauth2" yamlfile:"nonzero"`
	Remove bool        `json:"remove"`

	Hosts  []string `json:"hosts"`
	Header string   `json:"header"`
	Basic  string   `json:"basic"`
	AWS    bool     `json:"aws"`
}

func (p SecretSource) read(name, dir, node string) (s api.Secret, err error) {
	s.Name = name
	file := func(path string) api.SecretValue {
		path = strings.ReplaceAll(path, nodeMark, node)
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		value, readErr := api.ReadSecretFile(path)
		err = cmp.Or(err, readErr)
		return value
	}
	given := slices.DeleteFunc([]bool{p.Env != "", p.File != "", p.Cert != "", p.OAuth2 != nil, p.Remove}, func(set bool) bool { return !set })
	switch {
	case len(given) != 1 || p.Key != "" && p.Cert == "":
		err = errors.New("it needs exactly one of env, file, cert (with key, if that is apart), oauth2 and remove")
	case p.OAuth2 != nil:
		s.OAuth2 = p.OAuth2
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
	if len(p.Hosts) == 0 && (err == nil || errors.Is(err, fs.ErrNotExist)) {
		err = errNoHost
	}
	if err != nil {
		return s, fmt.Errorf("secret %s: %w", name, err)
	}
	for _, host := range p.Hosts {
		s.Hosts = append(s.Hosts, api.Binding{Host: host, Header: p.Header, Basic: p.Basic})
	}
	if p.AWS {
		if err := s.ValueIsAWSKey(); err != nil {
			return s, err
		}
	}
	err = s.Normalize()
	return s, err
}
