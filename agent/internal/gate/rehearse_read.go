package gate

import (
	"crypto/sha256"
	"maps"
	"net/http"
	"net/url"
	"time"

	"github.com/hutch/hutch/agent/internal/plan"
)

// maxPolls is how often a client may read the same rehearsed change before it is taken to be waiting for its effect.
const maxPolls = 4

// readRehearsed is read that shows the rehearsed writes. A read that only the server can answer, such as a watch, closes the plan.
func (c *call) readRehearsed() *http.Response {
	for c.bearingWrites() != nil {
		t, err := c.takeTurn()
		if err != nil {
			return c.explain(http.StatusServiceUnavailable, "interrupted", err.Error(), "")
		}
		if t == nil {
			break
		}
		reply := t.show()
		t.release()
		if reply != nil {
			return reply
		}
	}
	return c.read()
}

func (c *call) bearingWrites() *plan.Read {
	_, draft := c.currentRehearsal()
	if len(draft.Writes) == 0 || c.method != http.MethodGet && c.method != http.MethodHead {
		return nil
	}
	target, _ := url.Parse(c.url) // it is canonical
	read := draft.ReadOf(target)
	if read != nil && read.IsList() && c.method == http.MethodHead { // it says nothing of the items
		return nil
	}
	return read
}

// show returns nil if the plan no longer bears on the read, or has been closed for it.
func (t *turn) show() *http.Response {
	read := t.bearingWrites()
	if read == nil {
		return nil
	}
	const maxPolled = 1024
	if len(t.polls) == maxPolled {
		clear(t.polls)
	}
	polled := sha256.Sum256([]byte(t.url))
	t.polls[polled]++
	if read.CanShow() && t.polls[polled] <= maxPolls {
		if reply := t.readThrough(read); reply != nil {
			return reply
		}
	}
	t.closePlan(nil)
	return nil
}

// readThrough sends the read all the same, so that it is audited and the server can refuse it.
func (t *turn) readThrough(read *plan.Read) *http.Response {
	asked := t.request.Header
	defer func() { t.request.Header = asked }()
	t.request.Header = http.Header{}
	maps.Copy(t.request.Header, asked)
	for _, name := range []string{"Range", "If-None-Match", "If-Modified-Since", "Accept-Encoding"} {
		delete(t.request.Header, name)
	}
	if read.IsList() {
		t.request.Header["Accept"] = []string{"application/json"}
	}
	live := t.read()
	if live.StatusCode != http.StatusOK && (live.StatusCode != http.StatusNotFound || read.IsList()) {
		return live
	}
	defer live.Body.Close()
	defer time.AfterFunc(previewTimeout, func() { live.Body.Close() }).Stop()
	answer, err := read.Show(live.Body)
	if err != nil {
		return nil
	}
	return t.rehearsed(answer)
}
