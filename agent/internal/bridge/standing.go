package bridge

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/sync/link"
	"github.com/hutch/hutch/sync/message"
)

// maxReason bounds the reason of a decision, in bytes.
const maxReason = 2048

// approver is a command's signer, with the key that has to stay in the fleet's list for a standing approval to count.
func (h *host) approver(c link.Command) (approval.Approver, error) {
	operator := h.link.Keys.Roster().Operator(c.Signer)
	if operator.Browser { // the hub serves the page that signs, and must not gain a lasting approval by that
		return approval.Approver{}, errors.New("a browser's key makes no standing decision (use the command line)")
	}
	admin := slices.Contains(operator.Roles, message.RoleAdmin)
	return approval.Approver{Name: c.Principal(), UID: taskstore.FleetUID, Signer: c.Signer, Key: operator.Key, Admin: admin}, nil
}

// heeds goes by the node's present list of keys. A denial outlasts its maker's new key and the
// node's revocation, since neither says that the write may now go unasked.
func (h *host) heeds(by approval.Approver, verdict api.Verdict) bool {
	operator := h.link.Keys.Roster().Operator(by.Signer)
	vouched := operator.Key.Equal(by.Key) && !h.link.Keys.Revoked()
	return operator.May(message.KindStandingAdd) == nil && (vouched || verdict == api.Deny)
}

// heedsDenials is for a node that cannot read its list of keys.
func heedsDenials(_ approval.Approver, verdict api.Verdict) bool { return verdict == api.Deny }

// termOf is what is left of a signed time. arrived is the later of the board's date and the hub's, so the hub can only shorten it.
func termOf(length units.Duration, until, arrived, boardDate time.Time) (approval.Term, error) {
	const clockSlack = 5 * time.Minute
	if until.IsZero() {
		return approval.Term{}, errors.New("a standing decision from the fleet needs its end, in until")
	}
	signed := until.Add(-time.Duration(length))
	term := approval.Term{Length: min(time.Duration(length), until.Sub(arrived)), Undated: boardDate.Before(signed.Add(-clockSlack))}
	return term, api.CheckStandingTime(length)
}

func (h *host) decideForATime(c link.Command, d api.SignedDecision) error {
	by, err := h.approver(c)
	term, termErr := termOf(d.For, d.Until, c.Arrived, time.Now())
	if err := cmp.Or(err, termErr); err != nil {
		return err
	}
	_, err = h.Proposals.Standing.Decide(d.Decision, by, term, c.Done)
	return err
}

func (h *host) addStanding(c link.Command) error {
	const maxName = 256
	n, err := decode[api.NewStanding](c.Body)
	if err != nil {
		return err
	}
	longest := max(len(n.Owner), len(n.TaskName), len(n.Root), len(n.Task), len(n.Method), len(n.Digest), len(n.Shown))
	switch {
	case n.Verdict != api.Approve && n.Verdict != api.Deny, n.Owner == "", n.Digest == "", n.Shown == "", n.Method == api.MethodPlan:
		return errors.New("a standing decision approves or denies a write, and names its owner, its digest and what was shown")
	case longest > maxName || len(n.URL) > 2*api.MaxStandingURL || len(n.Reason) > maxReason:
		return fmt.Errorf("a name, the URL or the reason is too long (a reason may have %d bytes)", maxReason)
	}
	if err := h.checkLabels(n.Labels); err != nil {
		return err
	}
	by, err := h.approver(c)
	term, termErr := termOf(n.For, n.Until, c.Arrived, time.Now())
	if err := cmp.Or(err, termErr); err != nil {
		return err
	}
	return h.Proposals.Standing.Add(n, by, term, c.Done)
}

// checkLabels is there because the hub says which nodes have a label, and must not widen a decision by that.
func (h *host) checkLabels(wanted []string) error {
	labels := map[string]string{}
	maps.Copy(labels, h.Config.OrDefault().Labels)
	maps.Copy(labels, h.link.Desired.Labels())
	for _, label := range wanted {
		key, value, _ := strings.Cut(label, "=")
		if has, ok := labels[key]; !ok || has != value {
			return fmt.Errorf("the node does not have the label %.200s", label)
		}
	}
	return nil
}

func (h *host) removeStanding(c link.Command) error {
	target, err := decode[message.StandingTarget](c.Body)
	by, byErr := h.approver(c)
	if err := cmp.Or(err, byErr); err != nil {
		return err
	}
	return h.Proposals.Standing.Remove(target.ID, by, c.Done)
}

func (h *host) listStanding(c link.Command) (any, error) {
	if _, err := decodeOptions[struct{}](c); err != nil {
		return nil, err
	}
	listed, err := h.Proposals.Standing.List()
	for i := range listed {
		listed[i].Node = h.member.Name
	}
	return resultOf(listed, err)
}
