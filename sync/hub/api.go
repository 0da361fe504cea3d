package hub

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/transfer"
	"github.com/hutch/hutch/sync/message"
)

// CallLife is how long the signature of a call holds, and so how far the clocks may differ.
const CallLife = 5 * time.Minute

var (
	errUnknown   = errors.New("the hub does not know who calls")
	errForbidden = errors.New("forbidden")
)

// call is one request, from an operator.
type call struct {
	*Hub
	w       http.ResponseWriter
	r       *http.Request
	started bool
}

type route struct {
	pattern string
	needs   message.Role // empty for any
	serve   func(*call) (any, error)
}

var routes = []route{
	{"GET /v1/status", "", func(c *call) (any, error) { return c.Status(), nil }},
	{"GET /v1/keys", "", func(c *call) (any, error) { return string(c.SignedRoster()), nil }},
	{"PUT /v1/keys", message.RoleAdmin, (*call).setKeys},
	{"GET /v1/nodes", "", func(c *call) (any, error) { return c.Nodes(c.selector()), nil }},
	{"GET /v1/placement", "", func(c *call) (any, error) { return c.Place(c.selector()) }},
	{"GET /v1/nodes/{node}", "", func(c *call) (any, error) { return c.Node(c.r.PathValue("node")) }},
	{"DELETE /v1/nodes/{node}", message.RoleAdmin, func(c *call) (any, error) { return nil, c.Revoke(c.r.PathValue("node")) }},
	{"GET /v1/nodes/{node}/audit", "", (*call).export},
	{"GET /v1/audit", "", (*call).audit},
	{"GET /v1/schedules", "", func(c *call) (any, error) { return c.Schedules(c.Nodes(c.selector())), nil }},

	{"POST /v1/commands", "", (*call).post},
	{"GET /v1/commands", "", func(c *call) (any, error) { return c.Commands(c.filter()) }},
	{"GET /v1/commands/{id}", "", (*call).await},
	{"GET /v1/blobs/{sha256}", message.RoleDispatch, func(c *call) (any, error) {
		c.dropIfSpoiled(c.blob())
		return c.BlobHeld(c.blob()), nil
	}},
	{"PUT /v1/blobs/{sha256}", message.RoleDispatch, func(c *call) (any, error) { return nil, c.Upload(c.blob(), c.number("offset"), c.r.Body) }},

	{"GET /v1/tasks", "", func(c *call) (any, error) { return c.Tasks(c.filter()) }},
	{"GET /v1/tasks/{id}", "", func(c *call) (any, error) { return c.Task(c.r.PathValue("id")) }},
	{"GET /v1/tasks/{id}/events", "", streaming((*Hub).Task, func(c *call, t Task) error { return c.Events(c.r.Context(), t, c.flag("log"), c.flag("follow"), c) })},
	{"GET /v1/tasks/{id}/outputs", "", streaming((*Hub).Task, (*call).outputs)},

	{"GET /v1/proposals", "", func(c *call) (any, error) { return c.Proposals(c.filter()) }},
	{"GET /v1/proposals/{id}", "", func(c *call) (any, error) { return c.Proposal(c.r.PathValue("id")) }},
	{"GET /v1/proposals/{id}/body", "", streaming((*Hub).Proposal, func(c *call, p Proposal) error { return c.Body(p, c) })},
	{"GET /v1/proposals/{id}/attachments/{index}", "", streaming((*Hub).Proposal, (*call).attachment)},
}

// API serves operators. Each call carries a signature of its method and path.
func (h *Hub) API() http.Handler {
	mux := http.NewServeMux()
	for _, route := range routes {
		mux.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) {
			c := &call{Hub: h, w: w, r: r}
			var answer any
			err := c.authenticate(route.needs)
			if err == nil {
				answer, err = route.serve(c)
			}
			c.finish(answer, err)
		})
	}
	return mux
}

func (c *call) authenticate(needs message.Role) error {
	signed, _ := strings.CutPrefix(c.r.Header.Get("Authorization"), "Bearer ")
	roster := c.Roster()
	o, err := message.Open([]byte(signed), c.fleet, message.Hub, roster.KeyOf)
	var target string
	switch now := time.Now(); {
	case err != nil:
		return fmt.Errorf("%w: %w (ask the admin to add your key: hutch fleet keys)", errUnknown, err)
	case o.Kind != message.KindCall || !decodes(o.Body, &target) || target != c.r.Method+" "+c.r.RequestURI:
		return fmt.Errorf("%w: the signature is for another call", errUnknown)
	case o.Expires < now.Unix() || o.Expires > now.Add(2*CallLife).Unix():
		return fmt.Errorf("%w: your clock and the hub's, which says %s, differ by more than %v", errUnknown, now.UTC().Format(time.RFC3339), CallLife)
	}
	if operator := roster.Operator(o.Signer); operator.Browser || needs != "" && !slices.Contains(operator.Roles, needs) {
		return fmt.Errorf("%w: this takes a key with the role %s, outside a browser", errForbidden, cmp.Or(needs, "dispatch or approve"))
	}
	return nil
}

func (c *call) finish(answer any, err error) {
	if c.started {
		if err != nil {
			c.w.Header().Set(http.TrailerPrefix+api.ErrorTrailer, text.Line(err.Error()))
		}
		return
	}
	status := http.StatusOK
	if err != nil {
		answer, status = &api.Error{Message: err.Error()}, http.StatusServiceUnavailable
		for kind, code := range map[error]int{
			errUnknown: http.StatusUnauthorized, errForbidden: http.StatusForbidden, store.ErrNotFound: http.StatusNotFound, ErrInvalid: http.StatusBadRequest,
		} {
			if errors.Is(err, kind) {
				status = code
			}
		}
	}
	c.w.Header().Set("Content-Type", "application/json")
	c.w.WriteHeader(status)
	_ = json.NewEncoder(c.w).Encode(answer)
}

// Write streams an answer, each piece at once.
func (c *call) Write(p []byte) (int, error) {
	if !c.started {
		c.w.Header().Set("Content-Type", "application/octet-stream")
		c.started = true
	}
	n, err := c.w.Write(p)
	return n, errors.Join(err, http.NewResponseController(c.w).Flush())
}

func streaming[T any](find func(*Hub, string) (T, error), write func(*call, T) error) func(*call) (any, error) {
	return func(c *call) (any, error) {
		found, err := find(c.Hub, c.r.PathValue("id"))
		if err == nil {
			err = write(c, found)
		}
		c.started = c.started || err == nil // an empty answer is one too
		return nil, err
	}
}

func (c *call) outputs(t Task) error {
	return transfer.Send(c, "", func(w io.Writer, _ transfer.Dropped) error { return c.Outputs(t, w) })
}

func (c *call) query(name string) string { return c.r.URL.Query().Get(name) }

func (c *call) flag(name string) bool {
	set, _ := strconv.ParseBool(c.query(name))
	return set
}

func (c *call) number(name string) int64 {
	n, _ := strconv.ParseInt(c.query(name), 10, 64)
	return max(n, 0)
}

func (c *call) filter() Filter {
	return Filter{Node: c.query("node"), All: c.flag("all"), Before: uint64(c.number("before")), Limit: int(c.number("limit"))}
}

func (c *call) selector() Selector {
	s := Selector{Labels: map[string]string{}, Models: c.r.URL.Query()["model"], Retired: c.flag("all"), After: c.query("after"), Limit: int(c.number("limit"))}
	for _, label := range c.r.URL.Query()["label"] {
		key, value, _ := strings.Cut(label, "=")
		s.Labels[key] = value
	}
	return s
}

func (c *call) blob() message.Blob {
	return message.Blob{SHA256: c.r.PathValue("sha256"), Size: c.number("size")}
}

func (c *call) signedBody() ([]byte, error) {
	return io.ReadAll(io.LimitReader(c.r.Body, message.MaxSize+1))
}

func (c *call) setKeys() (any, error) {
	signed, err := c.signedBody()
	if err != nil || len(signed) > message.MaxSize {
		return nil, cmp.Or(err, invalid("%v", message.Oversized))
	}
	return nil, c.SetRoster(bytes.TrimSpace(signed))
}

func (c *call) post() (any, error) {
	signed, err := c.signedBody()
	if err != nil {
		return nil, err
	}
	return c.Post(signed)
}

func (c *call) await() (any, error) {
	const longest = 3600
	ctx, cancel := context.WithTimeout(c.r.Context(), time.Duration(min(c.number("wait"), longest))*time.Second)
	defer cancel()
	return c.Await(ctx, c.r.PathValue("id"))
}

func (c *call) attachment(p Proposal) error {
	index, err := strconv.Atoi(c.r.PathValue("index"))
	if err != nil {
		return invalid("give an attachment's place in the list, from 0")
	}
	return c.Attachment(p, index, c)
}

func (c *call) export() (any, error) {
	n, err := c.Node(c.r.PathValue("node"))
	if err != nil {
		return nil, err
	}
	out := bufio.NewWriterSize(c, 32<<10)
	return nil, errors.Join(c.Export(n.Address, out), out.Flush())
}

func (c *call) audit() (_ any, err error) {
	var n Node
	if name := c.query("node"); name != "" {
		if n, err = c.Node(name); err != nil {
			return nil, err
		}
	}
	f := c.filter()
	return c.Audit(n.Address, audit.Query{Task: c.query("task"), Kind: c.query("kind"), Verdict: c.query("verdict"), Text: c.query("text"), Before: f.Before, Limit: f.Limit})
}
