package preview

import (
	"strings"
	"testing"
)

func TestNoWritePushesAnotherOffAPlansPreview(t *testing.T) {
	long := DryRun{Preview: Preview{Text: "Create padding\n" + strings.Repeat("+ x\n", 15_000)}}
	writes := []DryRun{{Preview: Preview{Text: "the tool's record\n"}, Minor: true}, {Preview: Preview{Text: "idle\n"}, Unchanged: true}}
	for range 247 {
		writes = append(writes, long)
	}
	shown := Combine(append(writes, DryRun{Preview: Preview{Text: "Change web\n+ privileged: true\n"}})).Text
	if !strings.HasSuffix(shown, "[250] Change web\n+ privileged: true\n\n[1] the tool's record\n") || len(shown) > maxText {
		t.Errorf("%d bytes, which end in %q", len(shown), shown[len(shown)-200:])
	}
	if strings.Contains(shown, "idle") || !strings.Contains(shown, "changing nothing: 1.") || strings.Count(shown, "about this write are not shown") != 247 {
		t.Errorf("it starts with %.400q", shown)
	}
}

func TestABodyWithTwoReadingsIsNotShownAsSent(t *testing.T) {
	for body, whole := range map[string]bool{
		`{"kind":"Pod","metadata":{"name":"a"},"spec":{}}`:                         true,
		`{"kind":"Pod","metadata":{"name":"a"},"spec":{"hostPID":true},"spec":{}}`: false,
		`{"kind":"Pod","metadata":{"name":"a"}} {}`:                                false,
	} {
		if got := readSentObject(Write{Body: inMemory([]byte(body))}).whole != nil; got != whole {
			t.Errorf("%s: read whole is %v", body, got)
		}
	}
}
