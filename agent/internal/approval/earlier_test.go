package approval

import (
	"net/http"
	"testing"

	"github.com/hutch/hutch/internal/api"
)

func TestEarlierWritesAreShownAsTheyStandNow(t *testing.T) {
	f := newFixture(t, today)
	slow, refused := f.propose("slow", 0), f.propose("refused", 0)
	pruned := api.EarlierWrite{ID: "pruned", State: api.Approved}
	later, err := f.Add(&Entry{Proposal: api.Proposal{
		Task: "task", Approvers: 1, AlreadySent: []api.EarlierWrite{slow.EarlierWrite(), refused.EarlierWrite(), pruned},
	}}, nil, day, Limits{Task: 3, Node: 3})
	must(t, err)
	f.decide(refused, api.Deny, "ann")

	answer := make(chan struct{})
	f.run(&fakeSender{reply: func() (*http.Response, error) {
		select {
		case <-answer:
		case <-t.Context().Done():
		}
		return &http.Response{StatusCode: http.StatusAccepted, Body: http.NoBody}, nil
	}})
	f.await(slow, func(e *Entry) bool { return e.Sending })
	shown := f.want(later, api.Pending).AlreadySent
	equal(t, "the one under way", shown[0], api.EarlierWrite{ID: slow.ID, Method: "POST", URL: slow.URL, State: api.Approved, Sending: true})
	equal(t, "the denied one", shown[1], api.EarlierWrite{ID: refused.ID, Method: "POST", URL: slow.URL, State: api.Denied, Reason: "denied by ann"})
	equal(t, "the pruned one", shown[2], pruned)

	close(answer)
	f.await(slow, is(api.Sent))
	equal(t, "the answer", f.want(later, api.Pending).AlreadySent[0].Status, http.StatusAccepted)
}
