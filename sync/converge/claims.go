package converge

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hutch/hutch/sync/desired"
	"github.com/hutch/hutch/sync/report"
)

func claimsOf(steps []desired.Step) (claims []desired.Claim) {
	for _, s := range steps {
		claims = append(claims, s.Claims...)
	}
	return claims
}

// reserve takes all of the claims or none, so that two deployments cannot each get a half.
func (c *Converger) reserve(r *record, claims []desired.Claim) (reserved bool, err error) {
	fresh := map[desired.Claim]holding{}
	for _, claim := range claims {
		if r.owns(claim) {
			continue
		}
		if other := c.ownerOf(claim); other != nil {
			r.reason = fmt.Sprintf("waits for the deployment %s to let go of %s", other.Name, claim)
			if t := c.target(other.Name); t != nil && slices.Contains(claimsOf(t.Steps), claim) {
				r.state, r.reason = report.Failed, fmt.Sprintf("the deployment %s sets %s on this node too (take it out of one)", other.Name, claim)
			}
			return false, nil
		}
		h, spare := r.Holds[claim]
		h.Spare = false
		if kind, key := claim.Split(); kind == desired.ConfigKey {
			if h.Before, err = c.node.Export(key); err != nil {
				return false, err
			}
		} else if !spare {
			now, err := c.node.Observe(claim)
			h.Found = now != "" || err != nil
		}
		fresh[claim] = h
	}
	maps.Copy(r.Holds, fresh)
	return true, nil
}

func (c *Converger) ownerOf(claim desired.Claim) *record {
	for _, r := range c.records {
		if r.owns(claim) {
			return r
		}
	}
	return nil
}

func (c *Converger) wantedByOther(t desired.Target, claim desired.Claim) bool {
	return slices.ContainsFunc(c.targets, func(other desired.Target) bool {
		return other.Name != t.Name && slices.Contains(claimsOf(other.Steps), claim)
	})
}

// leftovers returns what the deployment has put on the node and the goal lacks. It lets go of the claims that need no removal.
func (c *Converger) leftovers(r *record, t desired.Target, goal []desired.Step, pick func(desired.Claim) bool) desired.Removal {
	removal, needed := desired.Removal{Claims: map[desired.Claim]string{}}, claimsOf(goal)
	for claim, h := range r.Holds {
		if slices.Contains(needed, claim) || !pick(claim) {
			continue
		}
		isFile := claim.Is(desired.Image, desired.Model)
		now, err := c.node.Observe(claim)
		switch {
		case h.Key == "", claim.Is(desired.Release), h.Found && r.Failure != "", isFile && (c.wantedByOther(t, claim) || err == nil && now != h.Seen):
			delete(r.Holds, claim)
		case isFile && t.Wanted && r.keepsSpare(claim, t):
			r.change(claim, func(h *holding) { h.Spare = true })
		default:
			removal.Claims[claim] = h.Before
		}
	}
	return removal
}

// keepsSpare reports whether an image or a model that is not in use is of the version before, or of one that has failed.
func (r *record) keepsSpare(claim desired.Claim, t desired.Target) bool {
	switch {
	case r.Failure != "":
		return slices.Contains(claimsOf(t.Steps), claim)
	case r.Reached, r.Good != nil && r.Good.Number == t.Version:
		return true
	}
	return r.Good != nil && slices.Contains(claimsOf(r.Good.Steps), claim)
}
