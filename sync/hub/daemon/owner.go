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
	// No operator's key is enough for a backup, since that holds the hub's own key.
	mux.Handle("GET /v1/backup", forOwner("only the user who runs the hub, or root, may back it up", func(c *httpapi.Call, _ uint32) (any, error) {
		c.Streaming = true
		return nil, backup.Source{Kind: backup.Hub, Dir: h.Dir(), View: h.View}.Write(c)
	}))
	const mayNotPair = "only the user who runs the hub may pair browsers with it"
	mux.Handle("POST /v1/console/links", forOwner(mayNotPair, func(_ *httpapi.Call, uid uint32) (any, error) {
		return web.Link(uid, httpapi.UserName(uid))
	}))
	mux.Handle("GET /v1/console/devices", forOwner(mayNotPair, func(*httpapi.Call, uint32) (any, error) { return web.Devices() }))
	mux.Handle("DELETE /v1/console/devices/{device}", forOwner(mayNotPair, func(c *httpapi.Call, uid uint32) (any, error) {
		return struct{}{}, web.Revoke(c.Path("device"), httpapi.UserName(uid))
	}))
	return mux
}

// forOwner answers the user who runs the hub, and root.
func forOwner(refusal string, handle func(c *httpapi.Call, uid uint32) (any, error)) http.HandlerFunc {
	var frame httpapi.Frame
	return func(w http.ResponseWriter, r *http.Request) {
		c := frame.Begin(w, r)
		uid, err := httpapi.PeerUID(r)
		if err != nil || !httpapi.IsOwner(uid) {
			c.Finish(nil, httpapi.Errorf(http.StatusForbidden, "%s", refusal))
			return
		}
		answer, err := handle(c, uid)
		if err != nil {
			err = httpapi.Errorf(http.StatusConflict, "%w", err)
		}
		c.Finish(answer, err)
	}
}
