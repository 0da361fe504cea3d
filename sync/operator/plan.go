package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/yamlfile"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/seal"
	"github.com/hutch/hutch/sync/view"
)

// Plan is a file for hutch fleet apply.
type Plan struct {
	Version int           `json:"version" yamlfile:"nonzero"`
	Secrets SecretSources `json:"secrets"`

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
	p.config, _, err = config.Portable(p.file, p.dir)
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
	secrets, err := p.Secrets.Read(p.dir, n.Name)
	if err != nil {
		return message.Apply{}, p.file.Locate(err)
	}
	sealed, err := seal.Secrets(secrets, n.Keys.Age)
	return message.Apply{Config: string(p.config), Secrets: sealed}, err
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
