package console

import (
	"fmt"
	"reflect"
	"testing"
)

func TestAnOverviewGivesEachReasonOnceAndIsBounded(t *testing.T) {
	d := Deployment{Nodes: []Deployed{{Node: "well", State: "converged"}, {Node: "odd", State: "failed", Reason: "no room"}}}
	for i := range 8 {
		d.Nodes = append(d.Nodes, Deployed{Node: fmt.Sprint("a", i), State: "waiting", Reason: "no room"},
			Deployed{Node: fmt.Sprint("b", i), State: "waiting", Reason: fmt.Sprint("cause ", i)})
	}
	o := overviewOf(d)
	want := []Cause{{"failed", "no room", []string{"odd"}, 0}, {"waiting", "no room", []string{"a0", "a1", "a2", "a3", "a4"}, 3}}
	if len(o.Causes) != 5 || o.MoreCauses != 5 || !reflect.DeepEqual(o.Causes[:2], want) {
		t.Errorf("%+v, and %d more", o.Causes, o.MoreCauses)
	}
}

func TestAListInMemoryIsCutIntoPages(t *testing.T) {
	all := make([]int, PageSize+2)
	for after, want := range map[string]string{"": "50 50 false", "50": "2  false", "18446744073709551615": "0  false", "x": "50 50 true"} {
		page, err := pageAt(all, after)
		if got := fmt.Sprintf("%d %s %v", len(page.Items), page.Next, err != nil); got != want {
			t.Errorf("after %q: got %s, want %s", after, got, want)
		}
	}
}

func TestALoneNodeHasNoPagesOfAFleet(t *testing.T) {
	t.Parallel()
	newRig(t, "").pair("ann").Ask("api/deployments", nil).Is(t, 404, "only a hub")
}
