package console

import (
	"bytes"
	"cmp"
	"embed"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/httpapi"
)

// anyone is the role of a route that needs no pairing.
const anyone = ""

// These are for the console's own pages, and may change with them.
var routes = []struct {
	pattern, needs string
	handler        func(*call) (any, error)
}{
	{"POST /api/pair", anyone, (*call).pair},
	{"GET /api/session", roleApprove, (*call).session},
	{"POST /api/sign-out", roleApprove, (*call).signOut},
	{"GET /api/changes", roleApprove, (*call).changes},
	{"POST /api/act", roleApprove, (*call).act},

	{"GET /api/proposals", roleApprove, (*call).inbox},
	{"GET /api/proposals/rows", roleApprove, (*call).rows},
	{"GET /api/proposal", roleApprove, (*call).proposal},
	{"GET /api/proposal/body", roleApprove, (*call).body},
	{"GET /api/proposal/sha256", roleApprove, (*call).bodySum},

	{"GET /api/tasks", roleApprove, func(c *call) (any, error) { return c.Backend.Tasks(c.filter()) }},
	{"GET /api/task", roleApprove, (*call).task},
	{"GET /api/task/log", roleApprove, (*call).followLog},
	{"GET /api/task/log.txt", roleApprove, (*call).wholeLog},
	{"GET /api/task/outputs", roleApprove, (*call).listOutputs},
	{"GET /api/task/output", roleApprove, (*call).output},
	{"GET /api/task/outputs.tar", roleApprove, (*call).allOutputs},

	{"GET /api/nodes", roleApprove, func(c *call) (any, error) { return c.Backend.Nodes(c.Context(), c.filter()) }},
	{"GET /api/node", roleApprove, func(c *call) (any, error) { return c.Backend.Node(c.Context(), c.param("node")) }},

	{"GET /api/deployments", roleApprove, onHub((*call).deployments)},
	{"GET /api/deployment", roleApprove, onHub((*call).deployment)},
	{"GET /api/command", roleApprove, onHub((*call).command)},
	{"GET /api/audit", roleAdmin, (*call).audit},
	{"GET /api/audit.csv", roleAdmin, (*call).auditCSV},
	{"GET /api/verification", roleAdmin, func(c *call) (any, error) { return c.Backend.Verification(c.param("node"), false) }},
	{"POST /api/verification", roleAdmin, (*call).verifyAgain},
}

func (s *Service) router() http.Handler {
	frame := httpapi.Frame{Explain: s.explain, Abort: true, WriteTimeout: time.Minute}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", serveFile)
	mux.HandleFunc("GET /{file}", serveFile)
	for _, route := range routes {
		mux.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) {
			c := &call{Service: s, Call: frame.Begin(w, r)}
			if route.needs != anyone {
				if err := c.identify(route.needs); err != nil {
					c.Finish(nil, err)
					return
				}
				if s.Hold != nil {
					defer s.Hold()()
				}
			}
			c.Finish(route.handler(c))
		})
	}
	return mux
}

//go:embed web
var web embed.FS

// Spelled out, since package mime would load the system's whole list and keep it.
var fileTypes = map[string]string{".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

func serveFile(w http.ResponseWriter, r *http.Request) {
	name := cmp.Or(r.PathValue("file"), "index.html")
	content, err := web.ReadFile("web/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", fileTypes[path.Ext(name)]+"; charset=utf-8")
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("Etag", `"`+hash(string(content))[:16]+`"`)
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
}

// call is one request from a page. Its handler returns a value to send as JSON, or writes its own answer.
type call struct {
	*Service
	*httpapi.Call
	person Person
}

var errUnpaired = httpapi.Errorf(http.StatusUnauthorized, "this browser is not paired (hutch console prints a link)")

func (s *Service) explain(err error) (int, api.Error) {
	status := httpapi.StatusOf(err)
	if errors.Is(err, fs.ErrNotExist) {
		status = http.StatusNotFound
	} else if status == http.StatusServiceUnavailable {
		status = s.Backend.StatusOf(err)
	}
	return status, api.Error{Message: err.Error()}
}

// Write streams an answer for as long as the browser stays paired.
func (c *call) Write(p []byte) (int, error) {
	if c.Streaming {
		if err := c.identify(roleApprove); err != nil {
			return 0, err
		}
	}
	return c.Call.Write(p)
}

// decode takes only JSON, which no form of another site can send.
func (c *call) decode(into any) error {
	const maxRequest = 32 << 10
	if !strings.HasPrefix(c.Request.Header.Get("Content-Type"), "application/json") {
		return httpapi.Errorf(http.StatusBadRequest, "the request must be JSON")
	}
	control := http.NewResponseController(c.Response)
	_ = control.SetReadDeadline(time.Now().Add(30 * time.Second))
	defer func() { _ = control.SetReadDeadline(time.Time{}) }()
	decoder := json.NewDecoder(http.MaxBytesReader(c.Response, c.Request.Body, maxRequest))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return httpapi.Errorf(http.StatusBadRequest, "%w", err)
	}
	return nil
}

func (c *call) param(name string) string { return strings.TrimSpace(c.Query(name)) }
func (c *call) ref() Ref                 { return Ref{c.param("node"), c.param("id")} }

func (c *call) filter() Filter {
	return Filter{Node: c.param("node"), Search: c.param("search"), All: c.param("all") != "", After: c.param("after")}
}
