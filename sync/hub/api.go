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
	"github.com/hutch/hutch/internal/httpapi"
	"github.com/hutch/hutch/internal/transfer"
	"github.com/hutch/hutch/sync/desired"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/view"
)

var (
	errUnknown   = httpapi.Errorf(http.StatusUnauthorized, "the hub does not know who calls")
	errForbidden = httpapi.Errorf(http.StatusForbidden, "forbidden")
)

var frame = httpapi.Frame{Explain: explain, Empty: json.RawMessage("null")}

func explain(err error) (int, api.Error) {
	if errors.Is(err, ErrInvalid) {
		return http.StatusBadRequest, api.Error{Message: err.Error()}
	}
	if errors.Is(err, errCursorGone) {
		return http.StatusGone, api.Error{Message: err.Error(), Code: api.CursorGone}
	}
	return httpapi.StatusOf(err), api.Error{Message: err.Error()}
}

// call is one request, from an operator.
type call struct {
	hub *Hub
	*httpapi.Call
	by message.Operator // once it is authenticated
}

// Write streams bytes of any kind.
func (c *call) Write(p []byte) (int, error) {
	if !c.Streaming {
		c.SetType("application/octet-stream")
	}
	return c.Call.Write(p)
}

type route struct {
	pattern string
	needs   message.Role // empty for any operator
	takes   takes        // any other parameter is refused
	serve   func(*call) (any, error)
}

// anyone marks a route whose body is signed. Its caller may hold a key that the hub has yet to learn of.
const anyone message.Role = "anyone"

// takes lists the parameters of a route's query.
type takes = httpapi.Parameters

var (
	paging    = takes{"node": httpapi.Text, "all": httpapi.Flag, "before": httpapi.Number, "limit": httpapi.Number}
	selecting = takes{"label": httpapi.Labels, "model": httpapi.Texts, "all": httpapi.Flag, "after": httpapi.Text, "limit": httpapi.Number}
	searching = takes{
		"node": httpapi.Text, "task": httpapi.Text, "kind": httpapi.Text, "verdict": httpapi.Text, "text": httpapi.Text,
		"since": httpapi.Text, "writes": httpapi.Flag, "denied": httpapi.Flag, "before": httpapi.Number, "limit": httpapi.Number,
	}
	// Clients send attach to node and hub alike. The hub has the whole log, so it need hold no task up.
	following = takes{"log": httpapi.Flag, "follow": httpapi.Flag, "attach": httpapi.Flag}
)

var routes = []route{
	{"GET /v1/status", "", nil, (*call).status},
	{"GET /v1/keys", "", nil, func(c *call) (any, error) { return string(c.hub.Keys.Signed()), nil }},
	{"PUT /v1/keys", message.RoleAdmin, nil, (*call).setKeys},
	{"GET /v1/trust", "", nil, func(c *call) (any, error) { return c.hub.Keys.Trust().Proofs(), nil }},
	{"PUT /v1/trust", anyone, nil, (*call).learn},
	{"POST /v1/spare-key", message.RoleAdmin, nil, func(c *call) (any, error) { return c.hub.Keys.AddSpare() }},
	{"DELETE /v1/spare-key", message.RoleAdmin, nil, func(c *call) (any, error) { return nil, c.hub.Keys.DropSpare() }},
	{"PUT /v1/broker", message.RoleAdmin, takes{"sha256": httpapi.Text}, (*call).rotateBroker},
	{"DELETE /v1/former-brokers", message.RoleAdmin, nil, func(c *call) (any, error) { return c.hub.Brokers.Finish() }},
	{"GET /v1/invites", "", nil, func(c *call) (any, error) { return c.hub.Membership.Invites() }},
	{"GET /v1/nodes", "", selecting, func(c *call) (any, error) { return c.hub.Nodes.List(c.selector()), nil }},
	{"GET /v1/placement", "", selecting, func(c *call) (any, error) { return c.hub.Nodes.Place(c.selector()) }},
	{"GET /v1/nodes/{node}", "", nil, func(c *call) (any, error) { return c.hub.Nodes.Find(c.Path("node")) }},
	{"DELETE /v1/nodes/{node}", message.RoleAdmin, nil, func(c *call) (any, error) { return nil, c.hub.Membership.Revoke(c.Path("node")) }},
	{"GET /v1/nodes/{node}/audit", "", takes{"part": httpapi.Number}, (*call).export},
	{"GET /v1/nodes/{node}/secrets", "", nil, func(c *call) (any, error) { return c.hub.Logs.SecretNames(c.Path("node")) }},
	{"DELETE /v1/nodes/{node}/alarm", message.RoleAdmin, takes{"reason": httpapi.Text}, func(c *call) (any, error) {
		return c.hub.Logs.Acknowledge(c.Path("node"), c.by.Name, c.Query("reason"))
	}},
	{"GET /v1/events", "", takes{"after": httpapi.Text, "follow": httpapi.Flag, "node": httpapi.Text, "kind": httpapi.Texts}, (*call).fleetEvents},
	{"GET /v1/audit", "", searching, (*call).audit},
	{"GET /v1/schedules", "", selecting, func(c *call) (any, error) { return c.hub.Nodes.Schedules(c.selector()), nil }},

	{"GET /v1/deployments", "", nil, func(c *call) (any, error) { return c.hub.Deployments.List(), nil }},
	{"GET /v1/desired", message.RoleAdmin, nil, func(c *call) (any, error) { return desired.Signed(c.hub.Desired.Snapshot().All()), nil }},
	{"PUT /v1/desired", message.RoleAdmin, nil, (*call).takeDesired},
	{"POST /v1/commands", "", nil, (*call).post},
	{"GET /v1/commands", "", paging, func(c *call) (any, error) { return c.hub.Commands.List(c.filter()) }},
	{"GET /v1/commands/{id}", "", takes{"wait": httpapi.Number, "paused": httpapi.Flag}, (*call).await},
	{"DELETE /v1/commands/{id}", "", nil, func(c *call) (any, error) { return c.hub.Commands.Cancel(c.Path("id"), c.by) }},
	{"GET /v1/blobs/{sha256}", message.RoleDispatch, takes{"size": httpapi.Number}, func(c *call) (any, error) {
		c.hub.Blobs.dropIfDamaged(c.blob())
		return c.hub.Blobs.Held(c.blob()), nil
	}},
	{"PUT /v1/blobs/{sha256}", message.RoleDispatch, takes{"size": httpapi.Number, "offset": httpapi.Number}, func(c *call) (any, error) {
		return nil, c.hub.Blobs.Upload(c.blob(), c.Number("offset"), c.Request.Body)
	}},

	{"GET /v1/tasks", "", paging, func(c *call) (any, error) { return c.hub.Tasks.List(c.filter()) }},
	{"GET /v1/tasks/{id}", "", nil, func(c *call) (any, error) { return c.hub.Tasks.Find(c.Path("id")) }},
	{"GET /v1/tasks/{id}/events", "", following, streaming(ofTask, (*call).events)},
	{"GET /v1/tasks/{id}/outputs", "", nil, streaming(ofTask, (*call).outputs)},

	{"GET /v1/proposals", "", paging, func(c *call) (any, error) { return c.hub.Proposals.List(c.filter()) }},
	{"GET /v1/proposals/{id}", "", nil, func(c *call) (any, error) { return c.hub.Proposals.Find(c.Path("id")) }},
	{"GET /v1/proposals/{id}/body", "", nil, streaming(ofProposal, func(c *call, p view.Proposal) error { return c.hub.Proposals.Body(p, c) })},
	{"GET /v1/proposals/{id}/attachments/{index}", "", nil, streaming(ofProposal, (*call).attachment)},
}

// API serves operators. Each call carries a signature of its method and path.
func (h *Hub) API() http.Handler {
	mux := http.NewServeMux()
	for _, route := range routes {
		mux.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) {
			c := &call{hub: h, Call: frame.Begin(w, r)}
			if err := cmp.Or(c.authenticate(route.needs), route.takes.Check(r.URL.RawQuery)); err != nil {
				c.Finish(nil, err)
				return
			}
			c.Finish(route.serve(c))
		})
	}
	return mux
}

func (c *call) authenticate(needs message.Role) error {
	if needs == anyone {
		return nil
	}
	signed, _ := strings.CutPrefix(c.Request.Header.Get("Authorization"), "Bearer ")
	roster := c.hub.Keys.Roster()
	o, err := message.Open([]byte(signed), c.hub.Keys.fleet, message.Hub, func(signer string) message.Key { return c.hub.keyOfCaller(roster, signer) })
	var target string
	switch now := time.Now(); {
	case err != nil:
		return fmt.Errorf("%w: %w (ask the admin to add your key: hutch fleet keys)", errUnknown, err)
	case o.Kind != message.KindCall || !decodes(o.Body, &target) || target != c.Request.Method+" "+c.Request.RequestURI:
		return fmt.Errorf("%w: the signature is for another call", errUnknown)
	case o.Expires < now.Unix() || o.Expires > now.Add(2*view.CallLife).Unix():
		return fmt.Errorf("%w: your clock and the hub's, which says %s, differ by more than %v", errUnknown, now.UTC().Format(time.RFC3339), view.CallLife)
	}
	c.by = roster.Operator(o.Signer)
	if c.by.Browser || needs != "" && !slices.Contains(c.by.Roles, needs) {
		return fmt.Errorf("%w: this takes a key with the role %s, outside a browser", errForbidden, cmp.Or(needs, "dispatch or approve"))
	}
	return nil
}

func (h *Hub) keyOfCaller(roster message.Roster, signer string) message.Key {
	if signer == message.Recovery { // it has no role, so it only reads
		return h.Keys.Trust().Admins.Recovery
	}
	return roster.KeyOf(signer)
}

func ofTask(c *call) (view.Task, error)         { return c.hub.Tasks.Find(c.Path("id")) }
func ofProposal(c *call) (view.Proposal, error) { return c.hub.Proposals.Find(c.Path("id")) }

// streaming makes a handler that finds something, and writes its answer itself.
func streaming[T any](find func(*call) (T, error), write func(*call, T) error) func(*call) (any, error) {
	return func(c *call) (any, error) {
		found, err := find(c)
		if err == nil {
			err = write(c, found)
		}
		c.Streaming = c.Streaming || err == nil // an empty answer is one too
		return nil, err
	}
}

func (c *call) status() (_ any, err error) {
	status := c.hub.Status()
	status.Paused, err = c.hub.Commands.Paused()
	return status, err
}

func (c *call) events(t view.Task) error {
	return c.hub.Tasks.Events(c.Context(), t, c.Flag("log"), c.Flag("follow"), c)
}

func (c *call) outputs(t view.Task) error {
	return transfer.Send(c, "", func(w io.Writer, _ transfer.Dropped) error { return c.hub.Tasks.Outputs(t, w) })
}

func (c *call) filter() Filter {
	return Filter{Node: c.Query("node"), All: c.Flag("all"), Before: uint64(c.Number("before")), Limit: int(c.Number("limit"))}
}

func (c *call) selector() Selector {
	query := c.Request.URL.Query()
	models := slices.DeleteFunc(query["model"], func(name string) bool { return name == "" })
	s := Selector{Labels: map[string]string{}, Models: models, Retired: c.Flag("all"), After: c.Query("after"), Limit: int(c.Number("limit"))}
	for _, label := range query["label"] {
		if key, value, ok := strings.Cut(label, "="); ok {
			s.Labels[key] = value
		}
	}
	return s
}

func (c *call) blob() message.Blob {
	return message.Blob{SHA256: c.Path("sha256"), Size: c.Number("size")}
}

func (c *call) signedBody() ([]byte, error) {
	return io.ReadAll(io.LimitReader(c.Request.Body, message.MaxSize+1))
}

func (c *call) setKeys() (any, error) {
	signed, err := c.signedBody()
	if err != nil || len(signed) > message.MaxSize {
		return nil, cmp.Or(err, invalid("%v", message.Oversized))
	}
	return nil, c.hub.Membership.SetRoster(bytes.TrimSpace(signed))
}

func (c *call) learn() (any, error) {
	var proofs message.Proofs
	if err := json.NewDecoder(io.LimitReader(c.Request.Body, 3*message.MaxSize)).Decode(&proofs); err != nil {
		return nil, invalid("%v", err)
	}
	if len(proofs.Roster) > message.MaxSize || len(proofs.HubKey) > message.MaxSize {
		return nil, invalid("%v", message.Oversized)
	}
	return nil, c.hub.Membership.Learn(proofs)
}

func (c *call) post() (any, error) {
	signed, err := c.signedBody()
	if err != nil {
		return nil, err
	}
	return c.hub.Commands.Post(signed)
}

func (c *call) await() (any, error) {
	const longest = 3600
	ctx, cancel := context.WithTimeout(c.Context(), time.Duration(min(c.Number("wait"), longest))*time.Second)
	defer cancel()
	return c.hub.Commands.await(ctx, c.Path("id"), c.Flag("paused"))
}

func (c *call) attachment(p view.Proposal) error {
	index, err := strconv.Atoi(c.Path("index"))
	if err != nil {
		return invalid("give an attachment's place in the list, from 0")
	}
	return c.hub.Proposals.Attachment(p, index, c)
}

func (c *call) export() (any, error) {
	n, err := c.hub.Nodes.Find(c.Path("node"))
	if err != nil {
		return nil, err
	}
	out := bufio.NewWriterSize(c, 32<<10)
	return nil, errors.Join(c.hub.Logs.ExportPart(n.Address, int(c.Number("part")), out), out.Flush())
}

func (c *call) audit() (any, error) {
	f := c.filter()
	since, err := audit.ParseSince(c.Query("since"), time.Now().UTC())
	q := audit.Query{
		Task: c.Query("task"), Kind: c.Query("kind"), Verdict: c.Query("verdict"), Text: c.Query("text"),
		Since: since, Writes: c.Flag("writes"), Denied: c.Flag("denied"), Before: f.Before, Limit: f.Limit,
	}
	if err := cmp.Or(err, q.Check()); err != nil {
		return nil, invalid("%v", err)
	}
	return c.hub.Logs.Page(f.Node, q)
}
