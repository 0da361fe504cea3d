package approval

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
)

func TestUnknownWritesHoldUpNoOthers(t *testing.T) {
	f := newFixture(t, today)
	for i := range 5 { // the fixture allows 3
		must(t, f.markUnknown(f.propose(fmt.Sprint(i), 0).ID, "no reply came"))
	}
	if rows, err := f.ListOpen(); err != nil || len(rows) != 5 || rows[4].State != api.Unknown || !rows[4].Ready {
		t.Errorf("got %+v, %v", rows, err)
	}
}

func TestTheBodyOfAWriteThatWillNeverGoIsRemoved(t *testing.T) {
	f := newFixture(t, today)
	denied, withdrawn := f.propose("a", 1), f.propose("b", 1)
	f.decide(denied, api.Deny, "ada")
	must(t, f.Withdraw("task", "it was cancelled"))
	kept := f.propose("c", 1)
	if bodies, _ := filepath.Glob(f.dir + "/*.body"); !slices.Equal(bodies, []string{f.bodyPath(kept.ID)}) {
		t.Errorf("the bodies are %q", bodies)
	}
	if _, err := f.Body(f.want(withdrawn, api.Withdrawn)); !errors.Is(err, store.ErrNotFound) || !strings.Contains(err.Error(), "was withdrawn") {
		t.Errorf("got %v", err)
	}
}

func TestRowsThatWereStoredWithoutStatesGainThem(t *testing.T) {
	f := newFixture(t, today)
	e := f.propose("a", 1)
	must(t, f.db.Commit(func(tx *audit.Tx) error { return store.OpenProposals.Index(tx.Tx, e.Number, e.ID+"/task", true) }))
	f.restart(today)
	if rows, err := f.ListOpen(); err != nil || !slices.Equal(rows, []Summary{{ID: e.ID, Task: "task", State: api.Pending}}) {
		t.Errorf("got %+v, %v", rows, err)
	}
}
