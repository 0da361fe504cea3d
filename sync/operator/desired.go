package operator

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"slices"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/sync/desired"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/view"
)

// Desired is the admin's own copy of the deployments, labels and sealed secrets, brought up to date with the hub's.
// Since it is kept in the admin's home, no hub can pass off an older version as the one to change.
type Desired struct {
	Set   desired.Set
	Nodes []Node // the present ones

	c      *Client
	stored storedDesired
	atHub  map[string]bool // by id
}

type storedDesired struct {
	SumKey []byte                     `json:"sum_key"` // for desired.Secrets.Sum
	Groups map[string]json.RawMessage `json:"groups"`
	// Seen has the origins of the nodes that the admin saw while their tokens could still be used.
	Seen []string `json:"seen,omitempty"`
}

func (id *Identity) desiredFile() durable.JSONFile {
	return durable.JSONFile{Path: id.home.Path(folder, "desired.json"), Format: 1}
}

// loadDesired needs no hub.
func (id *Identity) loadDesired() (set desired.Set, stored storedDesired, err error) {
	set = desired.Set{}
	if err = id.desiredFile().Load(&stored); errors.Is(err, fs.ErrNotExist) {
		return set, storedDesired{SumKey: []byte(rand.Text())}, nil
	}
	for _, encoded := range stored.Groups {
		err = errors.Join(err, set.Load(encoded, id.Admin))
	}
	if err != nil {
		err = fmt.Errorf("%w (put back a copy of %s, or remove it to go by the hub's)", err, id.desiredFile().Path)
	}
	return set, stored, err
}

// Desired leaves the admin and the hub with the later of what each has. So it also refills a hub that was restored or rebuilt.
func (c *Client) Desired(ctx context.Context) (*Desired, error) {
	if err := c.NeedAdmin(); err != nil {
		return nil, err
	}
	d := &Desired{c: c, atHub: map[string]bool{}}
	var err error
	if d.Set, d.stored, err = c.loadDesired(); err != nil {
		return nil, err
	}
	if err := cmp.Or(d.learn(ctx), d.listNodes(ctx)); err != nil {
		return nil, err
	}
	if err := d.signAnew(); err != nil {
		return nil, err
	}
	return d, d.Publish(ctx)
}

func (d *Desired) learn(ctx context.Context) error {
	theirs, err := Get[[]string](ctx, d.c, "/desired")
	if _, outdated := errors.AsType[*api.Error](err); outdated {
		return fmt.Errorf("%w (does the hub run an older hutch?)", err)
	}
	for _, signed := range theirs {
		st, err := desired.Read(signed, d.c.Admin)
		if err != nil {
			return fmt.Errorf("do not trust this hub: it has a deployment, label or secret that the admin did not sign: %w", err)
		}
		d.atHub[st.ID] = true
		_ = d.Set.Take(st, d.c.Trust.Admins) // what is out of date is passed over
	}
	return err
}

func (d *Desired) listNodes(ctx context.Context) error {
	listed, err := Get[[]view.Node](ctx, d.c, "/nodes")
	for _, claimed := range listed {
		n, err := d.c.Check(claimed)
		if err != nil {
			return err
		}
		if !n.retired() {
			d.Nodes = append(d.Nodes, n)
		}
		if !n.retired() && d.tokenIsOpen(n) {
			d.stored.Seen = append(d.stored.Seen, n.Keys.Origin())
		}
	}
	return err
}

// signAnew carries the statements over a rotation of the admin's key, since nodes take only what the present one has signed.
// After a use of the recovery key it carries nothing over: a thief may have signed it.
func (d *Desired) signAnew() error {
	admins := d.c.Trust.Admins
	for _, st := range d.Set.All() {
		if st.By.Admin.Equal(admins.Admin) || !admins.Continues(st.By) || st.Labels != nil && st.Labels.Invited {
			continue
		}
		if err := d.sign(st); err != nil && !errors.Is(err, message.Replayed) {
			return err
		}
	}
	for _, n := range d.Nodes { // a former admin's token no longer proves its labels to a later board
		byFormer := func(st desired.Statement) bool { return len(st.Labels.Values) > 0 && !st.By.Admin.Equal(admins.Admin) }
		if d.vouchesFor(n) && slices.ContainsFunc(d.Set.LabelSources(n.Desired()), byFormer) {
			if err := d.setLabels(n, d.Labels(n)); err != nil {
				return err
			}
		}
	}
	return nil
}

// sign adds a statement. Publish has to follow.
func (d *Desired) sign(st desired.Statement) error {
	st, err := desired.Sign(st, d.c.Signer, d.c.Trust.Admins)
	if err != nil {
		return err
	}
	return d.Set.Take(st, d.c.Trust.Admins)
}

// Publish keeps the statements in the admin's home, and then gives the hub those that it lacks.
func (d *Desired) Publish(ctx context.Context) error {
	if err := d.c.locked(d.save); err != nil {
		return err
	}
	news := slices.DeleteFunc(d.Set.All(), func(st desired.Statement) bool { return d.atHub[st.ID] || !d.c.Trust.IsAdmin(st.By) })
	if len(news) == 0 {
		return nil
	}
	if err := d.c.API.Call(ctx, http.MethodPut, "/desired", desired.Signed(news), nil); err != nil {
		return fmt.Errorf("%w; the change is signed, and your next hutch fleet deploy, deployments or label gives it to the hub", err)
	}
	for _, st := range news {
		d.atHub[st.ID] = true
	}
	return nil
}

// save first takes what another command has stored meanwhile.
func (d *Desired) save() error {
	onDisk, before, err := d.c.loadDesired()
	if err != nil {
		return err
	}
	for _, st := range onDisk.All() {
		_ = d.Set.Take(st, d.c.Trust.Admins) // most are no news
	}
	d.stored.Groups = map[string]json.RawMessage{}
	for group := range d.Set {
		d.stored.Groups[group] = d.Set.Encode(group)
	}
	same := maps.EqualFunc(onDisk, d.Set, func(a, b []desired.Statement) bool { return slices.Equal(desired.Signed(a), desired.Signed(b)) })
	d.stored.Seen = slices.Compact(slices.Sorted(slices.Values(append(d.stored.Seen, before.Seen...))))
	if same && slices.Equal(d.stored.Seen, before.Seen) {
		return nil
	}
	return d.c.desiredFile().Save(d.stored)
}
