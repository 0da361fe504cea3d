package guest

import "testing"

func TestOnlyAStandstillCountsAsThrashing(t *testing.T) {
	for what, c := range map[string]struct {
		second memoryCounters
		want   bool
	}{
		"code that is read again and again":     {memoryCounters{cache: 300, read: 30_000, majorFaults: 300}, true},
		"a tight cache in which programs run":   {memoryCounters{cache: 6000, read: 20_000, majorFaults: 200}, false},
		"a file streamed through a small cache": {memoryCounters{cache: 3000, read: 90_000}, false},
		"a full VM that hardly reads":           {memoryCounters{cache: 2000, read: 100, majorFaults: 10}, false},
	} {
		if got := c.second.thrashedSince(memoryCounters{}); got != c.want {
			t.Errorf("%s: %v", what, got)
		}
	}
}
