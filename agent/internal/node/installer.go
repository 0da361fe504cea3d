package node

import (
	"fmt"
	"slices"

	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
)

// Dispatchers reports whether an operator of the fleet may dispatch now. Without a list of keys, that is not known.
type Dispatchers func(principal string) (may, known bool)

// SetDispatchers is for the node's link to its fleet.
func (n *Node) SetDispatchers(d Dispatchers) { n.dispatchers.Store(&d) }

// installer returns who a schedule's next run is for, with no more rights than they have today.
func (n *Node) installer(cfg *config.Config, s repeated) (Principal, error) {
	by := Principal{UID: s.OwnerUID, Name: s.Owner}
	if s.OwnerUID != FleetUID {
		roles := cfg.Roles(s.OwnerUID, s.Owner)
		if !slices.Contains(roles, "run") {
			return by, fmt.Errorf("%s, who installed it, no longer has the role run (install it again, or remove it)", s.Owner)
		}
		by.Admin = s.Trusted && slices.Contains(roles, "admin")
		return by, nil
	}
	revoked := s.Revoked
	if ask := n.dispatchers.Load(); ask != nil {
		if may, known := (*ask)(s.Owner); known {
			revoked = !may
		}
	}
	if revoked != s.Revoked { // it must hold after the node has left its fleet, or lost the list
		if err := n.DB.Commit(func(tx *audit.Tx) error { return n.amend(tx, s.Name, func(s *repeated) { s.Revoked = revoked }) }); err != nil {
			return by, err
		}
	}
	if revoked {
		return by, fmt.Errorf("%s, who installed it, no longer has the role dispatch (install it again, or remove it)", s.Owner)
	}
	return by, nil
}
