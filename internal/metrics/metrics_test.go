package metrics

import "testing"

func TestALabelCannotLeaveItsQuotes(t *testing.T) {
	var p Page
	p.Gauge("watts", "Draw.").Set(2.5, "node", "a\"} 1\nup\\\xff", "site", "athens")
	p.Counter("records_total", "Records.").Set(1e6)
	want := `# HELP watts Draw.
# TYPE watts gauge
watts{node="a\"} 1\nup\\�",site="athens"} 2.5
# HELP records_total Records.
# TYPE records_total counter
records_total 1000000
`
	if p.String() != want {
		t.Errorf("got:\n%s", &p)
	}
}
