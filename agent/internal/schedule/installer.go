package schedule

import (
	"fmt"
	"slices"

	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
)

// Dispatchers reports whether an operator of the fleet may dispatch now. Without a list of keys, that is not known.
type Dispatchers func(principal string) (may, known bool)

// SetDispatchers is for the node's link to its fleet.
func (s *Scheduler) SetDispatchers(d Dispatchers) { s.dispatchers.Store(&d) }

// installer returns who a schedule's next run is for, with no more rights than they have today.
func (s *Scheduler) installer(cfg *config.Config, stored record) (taskstore.Principal, error) {
	by := taskstore.Principal{UID: stored.OwnerUID, Name: stored.Owner}
	if stored.OwnerUID != taskstore.FleetUID {
		roles := cfg.Roles(stored.OwnerUID, stored.Owner)
		if !slices.Contains(roles, "run") {
			return by, fmt.Errorf("%s, who installed it, no longer has the role run (install it again, or remove it)", stored.Owner)
		}
		by.Admin = stored.Trusted && slices.Contains(roles, "admin")
		return by, nil
	}
	revoked := stored.Revoked
	if ask := s.dispatchers.Load(); ask != nil {
		if may, known := (*ask)(stored.Owner); known {
			revoked = !may
		}
	}
	if revoked != stored.Revoked { // it must hold after the node has left its fleet, or lost the list
		note := func(stored *record) { stored.Revoked = revoked }
		if err := s.DB.Commit(func(tx *audit.Tx) error { return s.amend(tx, stored.Name, note) }); err != nil {
			return by, err
		}
	}
	if revoked {
		return by, fmt.Errorf("%s, who installed it, no longer has the role dispatch (install it again, or remove it)", stored.Owner)
	}
	return by, nil
}
