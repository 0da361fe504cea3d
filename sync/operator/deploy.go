package operator

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/sync/desired"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
	"github.com/hutch/hutch/sync/seal"
	"github.com/hutch/hutch/sync/view"
)

// Draft is a deployment that is checked, and not yet signed.
type Draft struct {
	desired.Deployment
	// Values returns the secrets for a node's name. It is nil if the deployment has none.
	Values func(node string) ([]api.Secret, error)
}

// Matching returns the present nodes with some labels of the admin's.
func (d *Desired) Matching(labels map[string]string) []Node {
	return slices.DeleteFunc(slices.Clone(d.Nodes), func(n Node) bool { return !desired.Matches(labels, d.Labels(n)) })
}

// InForce returns a deployment's newest version, unless it is removed, or may be a thief's.
func (d *Desired) InForce(name string) (desired.Statement, bool) {
	latest, exists := d.Set.Latest(name)
	return latest, exists && !latest.Deployment.Removed && d.c.Trust.Admins.Continues(latest.By)
}

// CheckConflicts refuses a deployment that sets what another does, on a present node or on every node of either.
func (d *Desired) CheckConflicts(next *desired.Deployment) error {
	others := slices.DeleteFunc(d.Set.Deployments(), func(other *desired.Deployment) bool { return other.Name == next.Name })
	for _, other := range others {
		pair := []*desired.Deployment{other, next}
		for _, n := range d.Nodes {
			if err := desired.Conflict(pair, d.Labels(n)); err != nil {
				return fmt.Errorf("%w on %s (take it out of one, or select other nodes)", err, n.Name)
			}
		}
		if err := cmp.Or(desired.Conflict(pair, other.Select), desired.Conflict(pair, next.Select)); err != nil {
			return fmt.Errorf("%w on the same nodes (take it out of one, or select other nodes)", err)
		}
	}
	return nil
}

// ChangedSecrets returns the nodes whose values differ from those that they have under the version in force. It goes on past an error.
func (d *Desired) ChangedSecrets(draft Draft) (changed []string, err error) {
	if draft.Values == nil {
		return nil, nil
	}
	latest, exists := d.InForce(draft.Name)
	for _, n := range d.Matching(draft.Select) {
		values, unreadable := draft.Values(n.Name)
		if err = cmp.Or(err, unreadable); unreadable != nil || !exists {
			continue
		}
		if old, served := d.Set.SecretsOf(latest, n.Name); served && old.Secrets.Sum != d.sum(n, values) {
			changed = append(changed, n.Name)
		}
	}
	return changed, err
}

// sum differs between nodes, so that the hub cannot tell which of them share a value.
func (d *Desired) sum(n Node, values []api.Secret) string {
	mac := hmac.New(sha256.New, d.stored.SumKey)
	_ = json.NewEncoder(mac).Encode([]any{n.Name, values}) // to memory
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

// Deploy signs a draft unless it is in force already, and the secrets that its nodes lack. Publish has to follow.
// An unchanged one is signed again if it has failed somewhere, which has those nodes try it again.
func (d *Desired) Deploy(ctx context.Context, draft Draft) (version desired.Statement, isNew bool, err error) {
	changedSecrets, err := d.ChangedSecrets(draft)
	shown, hubErr := d.c.Deployment(ctx, draft.Name)
	if err := cmp.Or(err, hubErr, d.CheckConflicts(&draft.Deployment)); err != nil {
		return version, false, err
	}
	next := draft.Deployment
	for _, n := range d.Nodes {
		if slices.ContainsFunc(shown.Nodes, func(row view.DeploymentNode) bool { return row.Node == n.Name && row.Restored }) {
			next.Restored = append(next.Restored, n.Address)
		}
	}
	latest, exists := d.InForce(next.Name)
	if isNew = !exists || len(changedSecrets) > 0 || !sameContent(latest.Deployment, &next); isNew {
		err = d.signNext(next, shown)
	} else if troubled(shown) || !shown.Released && !reflect.DeepEqual(latest.Deployment.Rollout, next.Rollout) {
		next.Version, next.Previous = latest.Deployment.Version, latest.Deployment.Previous
		if shown.Released {
			next.Rollout = nil
		}
		err = d.signVersion(next)
	}
	if err == nil {
		_, err = d.Serve(draft)
	}
	version, _ = d.Set.Latest(next.Name)
	return version, isNew, err
}

func sameContent(a, b *desired.Deployment) bool {
	samePart := func(a, b desired.Part) bool { return a.Name == b.Name && a.Arch == b.Arch && a.Digest() == b.Digest() }
	return maps.Equal(a.Select, b.Select) && a.Secrets == b.Secrets && slices.EqualFunc(a.Parts, b.Parts, samePart)
}

func troubled(shown view.Deployment) bool {
	return shown.State == view.Stopped || slices.ContainsFunc(shown.Nodes, func(n view.DeploymentNode) bool {
		return n.Restored || n.State == report.Failed || n.State == report.Converged && n.Reason != ""
	})
}

// signNext signs a version that follows the latest, which the hub describes as shown.
func (d *Desired) signNext(next desired.Deployment, shown view.Deployment) error {
	latest, exists := d.Set.Latest(next.Name)
	switch next.Version, next.Previous = min(shown.Version, math.MaxInt32)+1, 0; {
	case !exists && len(d.Set.Names()) >= desired.MaxDeployments:
		return fmt.Errorf("a fleet can have %d deployments, with those that were removed (use the name of one of those)", desired.MaxDeployments)
	case !exists, !d.c.Trust.Admins.Continues(latest.By):
	case latest.Deployment.Rollout == nil || shown.Serial == latest.Serial && shown.Released:
		next.Version, next.Previous = latest.Deployment.Version+1, latest.Serial
	default:
		next.Version, next.Previous = latest.Deployment.Version+1, latest.Deployment.Previous
	}
	return d.signVersion(next)
}

func (d *Desired) signVersion(next desired.Deployment) error {
	var after int64
	if latest, exists := d.Set.Latest(next.Name); exists && d.c.Trust.Admins.Continues(latest.By) {
		after = latest.Serial
	}
	return d.sign(desired.Statement{Serial: desired.NextSerial(time.Now(), after), Deployment: &next})
}

// Serve signs the draft's secrets for each node that lacks those of a version which names the same ones. It returns those nodes.
func (d *Desired) Serve(draft Draft) (served []string, err error) {
	latest, exists := d.InForce(draft.Name)
	if !exists || draft.Values == nil {
		return nil, nil
	}
	versions := []desired.Statement{latest}
	if previous, has := d.Set.Previous(draft.Name); has && latest.Deployment.Rollout != nil {
		versions = append(versions, previous) // a node that joins during the rollout gets that one
	}
	for _, version := range versions {
		for _, n := range d.Matching(version.Deployment.Select) {
			if version.Deployment.Secrets != draft.Secrets || !d.Set.LacksSecrets(version, n.Desired()) || !d.vouchesFor(n) {
				continue
			}
			if failure := d.serveOne(draft, version, n); failure != nil {
				err = errors.Join(err, fmt.Errorf("for %s: %w", n.Name, failure))
			} else if !slices.Contains(served, n.Name) {
				served = append(served, n.Name)
			}
		}
	}
	return served, err
}

func (d *Desired) serveOne(draft Draft, version desired.Statement, n Node) error {
	values, err := draft.Values(n.Name)
	if err != nil {
		return err
	}
	sealed, err := seal.Secrets(values, n.Keys.Age)
	if err != nil {
		return err
	}
	return d.signSecrets(version, desired.Secrets{Node: n.Name, Age: n.Keys.Age, Sealed: sealed, Sum: d.sum(n, values)})
}

func (d *Desired) signSecrets(version desired.Statement, secrets desired.Secrets) error {
	old, _ := d.Set.SecretsOf(version, secrets.Node)
	secrets.Deployment, secrets.For = version.Deployment.Name, version.Serial
	err := d.sign(desired.Statement{Serial: desired.NextSerial(time.Now(), old.Serial, version.Serial), Secrets: &secrets})
	if errors.Is(err, message.Oversized) {
		return errors.New("its secrets come to more than about 70 KiB (split the deployment in two)")
	}
	return err
}

// Remove signs the end of a deployment. Publish has to follow.
func (d *Desired) Remove(ctx context.Context, name string) error {
	shown, err := d.c.Deployment(ctx, name)
	if latest, exists := d.Set.Latest(name); err != nil || !exists && shown.Name == "" {
		return cmp.Or(err, d.noSuch(name))
	} else if exists && latest.Deployment.Removed && d.c.Trust.IsAdmin(latest.By) {
		return nil
	}
	return d.signNext(desired.Deployment{Name: name, Removed: true}, shown)
}

// Rollback signs a deployment's previous version again, for all its nodes at once. It returns that one. Publish has to follow.
func (d *Desired) Rollback(ctx context.Context, name string) (*desired.Deployment, error) {
	latest, exists := d.Set.Latest(name)
	previous, has := d.Set.Previous(name)
	switch {
	case !exists:
		return nil, d.noSuch(name)
	case !has || previous.Deployment.Removed || !d.c.Trust.Admins.Continues(previous.By):
		return nil, fmt.Errorf("%s has no earlier version that went to all its nodes (remove it with --rm)", name)
	case !latest.Deployment.Removed && latest.Deployment.Rollback == previous.Deployment.Version:
		return nil, fmt.Errorf("%s is rolled back to version %d already (to go further, deploy an earlier file)", name, latest.Deployment.Rollback)
	}
	next := *previous.Deployment
	next.Version, next.Previous, next.Rollback, next.Rollout = latest.Deployment.Version+1, previous.Serial, next.Version, nil
	next.Restored = nil
	if err := cmp.Or(d.CheckConflicts(&next), d.c.checkHeld(ctx, next.Blobs())); err != nil {
		return nil, err
	}
	if err := d.signVersion(next); err != nil {
		return nil, err
	}
	version, _ := d.Set.Latest(name)
	var carried []desired.Secrets
	for _, n := range d.Matching(next.Select) {
		sources := []desired.Statement{previous}
		if latest.Deployment.Secrets == next.Secrets { // for a node that joined later
			sources = append(sources, latest)
		}
		if at := slices.IndexFunc(sources, func(v desired.Statement) bool { return !d.Set.LacksSecrets(v, n.Desired()) }); at >= 0 && next.Secrets != "" {
			old, _ := d.Set.SecretsOf(sources[at], n.Name)
			carried = append(carried, *old.Secrets)
		}
	}
	var err error
	for _, secrets := range carried {
		err = errors.Join(err, d.signSecrets(version, secrets))
	}
	return previous.Deployment, err
}

func (d *Desired) noSuch(name string) error {
	if names := d.Set.Names(); len(names) > 0 {
		return fmt.Errorf("there is no deployment %.64q (%s)", name, text.Hint(name, names))
	}
	return fmt.Errorf("there is no deployment %.64q (see hutch fleet deployments)", name)
}

// Deployment returns the hub's account of one. Its name is empty if the hub lists none such.
func (c *Client) Deployment(ctx context.Context, name string) (view.Deployment, error) {
	all, err := Get[[]view.Deployment](ctx, c, "/deployments")
	if at := slices.IndexFunc(all, func(d view.Deployment) bool { return d.Name == name }); at >= 0 {
		return all[at], err
	}
	return view.Deployment{}, err
}

func (c *Client) checkHeld(ctx context.Context, blobs []message.Blob) error {
	for _, blob := range blobs {
		held, err := Get[int64](ctx, c, fmt.Sprintf("/blobs/%s?size=%d", blob.SHA256, blob.Size))
		if err != nil || held < blob.Size {
			return cmp.Or(err, errors.New("the hub no longer has that version's files (deploy its file again)"))
		}
	}
	return nil
}
