package bridge

import (
	"context"
	"errors"
	"strings"

	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/sync/link"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/seal"
)

// reach is the node's way to the broker: the one on trial, if there is one, or else the stored one.
func (h *host) reach() link.Reach {
	if r := h.rotated.Load(); r != nil {
		return *r
	}
	return h.member.Reach
}

// readBroker returns the settings that a command leads to.
func (h *host) readBroker(c link.Command) (link.Reach, error) {
	order, err := decode[message.Broker](c.Body)
	if err != nil {
		return link.Reach{}, err
	}
	change, err := seal.OpenBroker(order.Change, h.link.Keys.Identities()...)
	if err != nil {
		return link.Reach{}, err
	}
	configured := h.Config.OrDefault().Fleet.Brokers
	next := h.reach().Rotated(c.ID, change, configured)
	return next, errors.Join(next.Broker.Check(), next.Options(configured).Check())
}

// rotateBroker stores new settings only once the hub has answered through them. Until then they are in memory alone,
// so a node that stops or loses power starts with the old ones, and then repeats the trial.
func (h *host) rotateBroker(ctx context.Context, c link.Command) error {
	before := h.reach()
	if before.Rotation.Command == c.ID { // it passed, and the node stopped before it had stored its answer
		return nil
	}
	cfg, err := h.Config.Current() // without it, fleet.brokers is not known
	if err != nil {
		return err
	}
	next, err := h.readBroker(c)
	if err != nil {
		return err
	}
	record := audit.Record{Kind: audit.Config, Principal: c.Principal(), Message: c.ID, Detail: "try " + describeReach(next, cfg.Fleet.Brokers)}
	if err := h.DB.Append(record); err != nil {
		return err
	}
	h.rotated.Store(&next)
	unanswered := h.prove(ctx, cfg.Fleet.Trial)
	if err = unanswered; err == nil {
		err = link.ChangeMembership(h.Home, func(m *link.Membership) { m.Reach = next })
	}
	if err != nil {
		h.rotated.Store(&before)
		return h.rolledBack(ctx, c, err, unanswered != nil)
	}
	return nil
}

// describeReach leaves out what is secret.
func describeReach(r link.Reach, configured []string) string {
	o := r.Options(configured)
	told := "the broker " + strings.Join(o.URLs, ", ")
	if o.Username != "" {
		told += " as " + o.Username
	}
	if r.Overrules(configured) {
		told += ", in place of fleet.brokers in hutch.yaml"
	}
	return told
}

// rotationNote is for hutch status. It is empty unless the admin has changed the node's settings.
func (h *host) rotationNote() string {
	r := h.reach()
	if r.Rotation.Command == "" {
		return ""
	}
	return "the admin has set " + describeReach(r, h.Config.OrDefault().Fleet.Brokers) + "; hutch join does not put earlier settings back"
}
