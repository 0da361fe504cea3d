package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/integrity"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/sync/desired"
	"github.com/hutch/hutch/sync/link"
	"github.com/hutch/hutch/sync/message"
)

// observer implements converge.Node.
type observer struct {
	node.Parts
	version string
}

func (b observer) Observe(claim desired.Claim) (string, error) {
	switch kind, name := claim.Split(); kind {
	case desired.ConfigKey:
		value, err := b.Export(name)
		return message.BlobOf([]byte(value)).SHA256[:32], err
	case desired.Secret: // where it may go, and nothing of its value
		if stored := b.Secrets.Replaced([]api.Secret{{Name: name}})[0]; !stored.Absent() {
			return fmt.Sprint(stored.Hosts), nil
		}
		return "", nil
	case desired.Image:
		return b.Images.Record(name).Digest, damage(b.Images.Problem(name))
	case desired.Model:
		if m := b.Models.Added(name); m != nil {
			return m.Digest, nil
		}
		return "", damage(b.Models.Problem(name))
	case desired.Schedule:
		s, err := b.Schedules.Get(name)
		if errors.Is(err, store.ErrNotFound) {
			err = nil
		}
		return s.Owner, err
	}
	return b.version, nil // after a newer package, the release's step is repeated, and does nothing
}

// damage keeps only the error that the repair of pushes sees to.
func damage(problem error) error {
	if errors.Is(problem, integrity.ErrDamaged) {
		return problem
	}
	return nil
}

func (b observer) Export(key string) (string, error) { return b.Config.Export(key) }

func (b observer) Schedule(name string) (api.Schedule, error) { return b.Schedules.Get(name) }

// checkUnclaimed refuses a command of an operator's that would change what a deployment has set.
func (h *host) checkUnclaimed(c link.Command, kind string, names ...string) error {
	if c.Deployment != "" || c.IsRepair() {
		return nil
	}
	for _, name := range names {
		if claim := desired.NewClaim(kind, name); h.converger.Owner(claim) != "" {
			return fmt.Errorf("the deployment %s sets %s on this node (change it there)", h.converger.Owner(claim), claim)
		}
	}
	return nil
}

// unlessNewer passes over the error of a deployment's release that the node has left behind.
func unlessNewer(c link.Command, err error) error {
	if c.Deployment != "" && errors.Is(err, ErrRunsNewer) {
		return nil
	}
	return err
}

// remove takes away what a deployment no longer has, and puts back the config keys that it had replaced. It can be repeated.
func (h *host) remove(ctx context.Context, c link.Command) error {
	removal, err := decode[desired.Removal](c.Body)
	if err != nil || c.Deployment == "" {
		return cmp.Or(err, errors.New("only a deployment removes what it has brought (run hutch fleet deploy --rm)"))
	}
	names, earlier := map[string][]string{}, configChange{}
	for _, claim := range slices.Sorted(maps.Keys(removal.Claims)) {
		kind, name := claim.Split()
		names[kind] = append(names[kind], name)
		switch before := removal.Claims[claim]; {
		case kind == desired.Secret:
			earlier.secrets = append(earlier.secrets, api.Secret{Name: name})
		case kind == desired.ConfigKey && before == "":
			earlier.drop = append(earlier.drop, name)
		case kind == desired.ConfigKey:
			earlier.config += before
		}
	}
	for _, name := range names[desired.Schedule] {
		if s, err := h.Schedules.Get(name); err == nil && s.Owner == c.Principal() {
			if err := h.Schedules.Remove(principal(c), name, nil); err != nil {
				return err
			}
		}
	}
	if err := h.removeFiles(c, names[desired.Image], names[desired.Model]); err != nil {
		return err
	}
	if len(names[desired.ConfigKey])+len(earlier.secrets) == 0 {
		return nil
	}
	if !slices.Contains(h.member.Allows, link.AllowApply) {
		return errNoConfig
	}
	return h.tryConfig(ctx, c, earlier)
}

// removeFiles leaves what cannot be removed, such as a model that another needs, and records that.
func (h *host) removeFiles(c link.Command, images, models []string) (err error) {
	defer h.link.Restate()
	record := func(what, name string, failure error) {
		detail := fmt.Sprintf("remove %s %s", what, name)
		if failure != nil {
			detail += ": failed: " + failure.Error()
		}
		err = errors.Join(err, h.DB.Append(audit.Record{Kind: audit.Config, Principal: c.Principal(), Message: c.ID, Detail: detail}))
	}
	for _, name := range images {
		record(desired.Image, name, h.Images.Remove(name))
	}
	detector := func(name string) string {
		if m := h.Models.Added(name); m != nil {
			return m.Detector
		}
		return ""
	}
	slices.SortStableFunc(models, func(a, b string) int { return cmp.Compare(detector(b), detector(a)) }) // detectors last
	for _, name := range models {
		record(desired.Model, name, h.Models.Remove(name))
	}
	return err
}
