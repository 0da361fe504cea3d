package operator_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/operator"
	"github.com/hutch/hutch/sync/view"
)

// A result is signed for its command's id, which proves that it is fresh only if the hub cannot choose that id.
func TestAHubCannotAnswerWithAnEarlierCommand(t *testing.T) {
	hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(`{"id": "earlier-one", "node": "pi", "kind": "doctor", "state": "done"}`))
	}))
	defer hub.Close()
	c, err := operator.New("", operator.Profile{Name: message.Admin}).Connect(hub.URL, "")
	must(t, err)
	_, err = c.Send(t.Context(), "pi/0123456789abcdef", message.KindDoctor, nil, operator.Data{})
	wantError(t, err, "do not trust this hub")
	_, err = c.Await(t.Context(), view.Command{ID: "this-one", Node: "pi"}, time.Now())
	wantError(t, err, "do not trust this hub")
}
