package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/broker"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/sync/link"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/view"
)

// Invite is the public part of a token.
type Invite struct {
	Name    string      `json:"name"`
	Key     message.Key `json:"key"`
	Count   int         `json:"count"` // of the nodes that it is for
	Issued  time.Time   `json:"issued,omitzero"`
	Expires time.Time   `json:"expires"`
	Admin   message.Key `json:"admin"` // who signed it
}

func describeInvite(signed string, founder message.Key) (Invite, error) {
	i, expires, err := message.ReadInvite([]byte(signed), founder)
	described := Invite{Name: i.Name, Key: i.Key, Count: max(i.Count, 1), Expires: time.Unix(expires, 0).UTC(), Admin: i.By.Admin}
	if i.Issued != 0 {
		described.Issued = time.UnixMilli(i.Issued).UTC()
	}
	return described, err
}

// issued is the admin's own record of tokens. The hub learns of one only when it is used.
type issued struct {
	Invites []Invite `json:"invites"`
}

func (id *Identity) issuedFile() durable.JSONFile {
	return durable.JSONFile{Path: id.home.Path(folder, "invites.json"), Format: 1}
}

func (id *Identity) loadIssued() (record issued, err error) {
	if err := id.issuedFile().Load(&record); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return record, fmt.Errorf("%w (remove that file: it only lists your tokens)", err)
	}
	return record, nil
}

// Invite makes a token, and keeps a record of it until it has expired. It needs no hub.
func (id *Identity) Invite(name string, count int, labels map[string]string, life time.Duration, reach broker.Options) (link.Token, error) {
	now := time.Now()
	invite := message.Invite{Name: name, Count: count, Issued: now.UnixMilli(), By: id.Trust.Admins, Labels: labels}
	if err := id.addDesired(&invite); err != nil {
		return link.Token{}, err
	}
	for _, w := range id.Trust.Roster().Withdrawn {
		if w.Name == name { // whatever the clock says, this token comes after
			invite.Issued = max(invite.Issued, w.Before)
		}
	}
	for _, v := range id.Trust.Roster().Revoked {
		if v.Node == name || count > 0 && strings.HasPrefix(v.Node, name+"-") {
			invite.Issued = max(invite.Issued, v.Before)
		}
	}
	token, err := link.NewToken(id.Signer, invite, now.Add(life).Unix(), reach)
	if err != nil {
		return token, err
	}
	return token, id.locked(func() error {
		record, err := id.loadIssued()
		described, describeErr := describeInvite(token.Invite, id.Admin)
		if err := cmp.Or(err, describeErr); err != nil {
			return err
		}
		record.Invites = append(slices.DeleteFunc(record.Invites, func(i Invite) bool { return i.Expires.Before(now) }), described)
		return id.issuedFile().Save(record)
	})
}

// The states of a token.
const (
	InviteOpen      = "open"
	InviteUsed      = "used"
	InviteExpired   = "expired"
	InviteWithdrawn = "withdrawn"
)

// InviteStatus is a token, with what has become of it.
type InviteStatus struct {
	Invite
	Uses  int    `json:"uses"`
	State string `json:"state"`
}

// Invites lists the tokens that the admin has made here, and those that nodes have enrolled with, oldest first.
func (c *Client) Invites(ctx context.Context) ([]InviteStatus, error) {
	record, err := c.loadIssued()
	used, hubErr := Get[[]view.Invite](ctx, c, "/invites")
	if err := cmp.Or(err, hubErr); err != nil {
		return nil, err
	}
	byKey := map[string]InviteStatus{}
	for _, i := range record.Invites {
		byKey[string(i.Key)] = InviteStatus{Invite: i}
	}
	for _, u := range used {
		i, err := describeInvite(u.Signed, c.Admin)
		if err != nil {
			return nil, fmt.Errorf("do not trust this hub: it lists a token that the admin did not sign: %w", err)
		}
		byKey[string(i.Key)] = InviteStatus{Invite: i, Uses: u.Uses}
	}
	all, roster := []InviteStatus{}, c.Trust.Roster()
	for _, i := range byKey {
		i.State = i.state(roster)
		all = append(all, i)
	}
	slices.SortFunc(all, func(a, b InviteStatus) int { return cmp.Or(a.Issued.Compare(b.Issued), a.Expires.Compare(b.Expires)) })
	return all, nil
}

func (i InviteStatus) state(roster message.Roster) string {
	switch {
	case i.Uses >= i.Count:
		return InviteUsed
	case roster.Withdraws(message.Invite{Name: i.Name, Key: i.Key, Issued: i.Issued.UnixMilli()}), !i.Admin.Equal(roster.KeyOf(message.Admin)):
		return InviteWithdrawn
	case i.Expires.Before(time.Now()):
		return InviteExpired
	}
	return InviteOpen
}

// Withdraw ends every token that has been made so far under one of the names. known are those from Invites.
func (c *Client) Withdraw(ctx context.Context, names []string, known []InviteStatus) error {
	return c.amend(ctx, func(r *message.Roster, now int64) error {
		for _, name := range names {
			before := time.Now().UnixMilli()
			for _, i := range known {
				if i.Name == name { // the clock may have been set back
					before = max(before, i.Issued.UnixMilli())
				}
			}
			r.Withdrawn = append(r.Withdrawn, message.Withdrawal{Name: name, Before: before + 1, At: now})
		}
		return nil
	})
}
