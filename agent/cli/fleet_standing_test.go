package cli

import (
	"testing"

	"github.com/hutch/hutch/internal/api"
)

func TestADenialThatDoesNotStandIsAFailure(t *testing.T) {
	for name, c := range map[string]struct {
		api.Proposal
		fails bool
	}{
		"it stands":           {api.Proposal{State: api.Denied, Standing: []api.StandingVote{{By: "fleet:ada", For: 1}}}, false},
		"its node is away":    {api.Proposal{State: api.Pending}, false},
		"it came too late":    {api.Proposal{State: api.Denied}, true},
		"only another's does": {api.Proposal{State: api.Denied, Standing: []api.StandingVote{{By: "fleet:bob", For: 1}}}, true},
	} {
		if err := checkDenialStands(&c.Proposal, "fleet:ada"); (err != nil) != c.fails {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
