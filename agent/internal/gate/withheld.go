package gate

import (
	"fmt"
	"io"
	"net/http"

	"github.com/hutch/hutch/internal/text"
)

// withheld is the error for a reply that came, and that the guest cannot be given.
type withheld struct {
	status int
	cause  error
}

func (w *withheld) Error() string {
	return text.Clip(fmt.Sprintf("the upstream answered %d, but its reply cannot be searched for the secret: %v", w.status, w.cause), 1024)
}

const (
	codeWithheld = "withheld"
	// The recorded reply of a write has these beside ownHeader, where it was withheld.
	reasonHeader   = "Hutch-Reason"
	proposalHeader = "Hutch-Proposal"
)

// toRecord stands in for the reply to a write. The write is done, so it keeps
// its status, and its body fails with the reason, which the proposal and the log then have.
func (w *withheld) toRecord(proposal string) *http.Response {
	header := http.Header{ownHeader: {codeWithheld}, reasonHeader: {w.Error()}, proposalHeader: {proposal}}
	return &http.Response{StatusCode: w.status, Header: header, Body: io.NopCloser(w)}
}

func (w *withheld) Read([]byte) (int, error) { return 0, w }

// explainWithheld turns what toRecord made into an answer for the guest. Any other reply passes.
func (c *call) explainWithheld(reply *http.Response) *http.Response {
	reason := reply.Header.Get(reasonHeader)
	if reply.Header.Get(ownHeader) != codeWithheld || reason == "" {
		return reply
	}
	reply.Body.Close()
	message := "the write was done, so do not send it again: " + reason
	return c.explain(http.StatusConflict, codeWithheld, message, reply.Header.Get(proposalHeader))
}
