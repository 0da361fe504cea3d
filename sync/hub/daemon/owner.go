package daemon

import (
	"net/http"

	"github.com/hutch/hutch/internal/backup"
	"github.com/hutch/hutch/internal/console"
	"github.com/hutch/hutch/internal/httpapi"
	"github.com/hutch/hutch/sync/hub"
)

// socketRoutes are the operators' API, and the routes that only the hub's Unix socket has.
func socketRoutes(h *hub.Hub, web *console.Service) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/v1/", h.API())
	for _, route := range ownerRoutes(h, web) {
		mux.Handle(route.pattern, route)
	}
	return mux
}

// ownerRoute answers the user who runs the hub, and root.
type ownerRoute struct {
	pattern string
	refusal string // for anyone else
	takes   httpapi.Parameters
	handle  func(c *httpapi.Call, uid uint32) (any, error)
}

func ownerRoutes(h *hub.Hub, web *console.Service) []ownerRoute {
	const (
		mayNotBackUp = "only the user who runs the hub, or root, may back it up" // no operator's key is enough, since a backup holds the hub's own
		mayNotPair   = "only the user who runs the hub may pair browsers with it"
	)
	return []ownerRoute{
		// hutch backup sends images to node and hub alike.
		{"GET /v1/backup", mayNotBackUp, httpapi.Parameters{"images": httpapi.Flag}, func(c *httpapi.Call, _ uint32) (any, error) {
			c.Streaming = true
			return nil, backup.Source{Kind: backup.Hub, Dir: h.Dir(), View: h.View}.Write(c)
		}},
		{"POST /v1/console/links", mayNotPair, nil, func(_ *httpapi.Call, uid uint32) (any, error) { return web.Link(uid, httpapi.UserName(uid)) }},
		{"GET /v1/console/devices", mayNotPair, nil, func(*httpapi.Call, uint32) (any, error) { return web.Devices() }},
		{"DELETE /v1/console/devices/{device}", mayNotPair, nil, func(c *httpapi.Call, uid uint32) (any, error) {
			return struct{}{}, web.Revoke(c.Path("device"), httpapi.UserName(uid))
		}},
	}
}

func (route ownerRoute) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c := new(httpapi.Frame).Begin(w, r)
	uid, err := httpapi.PeerUID(r)
	if err != nil || !httpapi.IsOwner(uid) {
		c.Finish(nil, httpapi.Errorf(http.StatusForbidden, "%s", route.refusal))
		return
	}
	if err := route.takes.Check(r.URL.RawQuery); err != nil {
		c.Finish(nil, err)
		return
	}
	answer, err := route.handle(c, uid)
	if err != nil {
		err = httpapi.Errorf(http.StatusConflict, "%w", err)
	}
	c.Finish(answer, err)
}
