package daemon

import (
	"net/http"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/backup"
	"github.com/hutch/hutch/internal/console"
	"github.com/hutch/hutch/internal/httpapi"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/sync/hub"
)

// socketRoutes are the operators' API, and the routes that only the hub's Unix socket has.
func socketRoutes(h *hub.Hub, web *console.Service) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/v1/", h.API())
	mux.Handle("GET /v1/backup", serveBackup(h))
	mux.Handle("POST /v1/console/links", forOwner(func(_ *httpapi.Call, uid uint32) (any, error) {
		return web.Link(uid, httpapi.UserName(uid))
	}))
	mux.Handle("GET /v1/console/devices", forOwner(func(*httpapi.Call, uint32) (any, error) { return web.Devices() }))
	mux.Handle("DELETE /v1/console/devices/{device}", forOwner(func(c *httpapi.Call, uid uint32) (any, error) {
		return struct{}{}, web.Revoke(c.Path("device"), httpapi.UserName(uid))
	}))
	return mux
}

// forOwner answers the user who runs the hub, and root.
func forOwner(handle func(c *httpapi.Call, uid uint32) (any, error)) http.HandlerFunc {
	var frame httpapi.Frame
	return func(w http.ResponseWriter, r *http.Request) {
		c := frame.Begin(w, r)
		uid, err := httpapi.PeerUID(r)
		if err != nil || !httpapi.IsOwner(uid) {
			c.Finish(nil, httpapi.Errorf(http.StatusForbidden, "only the user who runs the hub may pair browsers with it"))
			return
		}
		answer, err := handle(c, uid)
		if err != nil {
			err = httpapi.Errorf(http.StatusConflict, "%w", err)
		}
		c.Finish(answer, err)
	}
}

// serveBackup takes no operator's key as proof, since a backup holds the hub's own key.
func serveBackup(h *hub.Hub) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if uid, err := httpapi.PeerUID(r); err != nil || !httpapi.IsOwner(uid) {
			http.Error(w, `{"error": "only the user who runs the hub, or root, may back it up"}`, http.StatusForbidden)
			return
		}
		w.Header().Set("Trailer", api.ErrorTrailer)
		if err := (backup.Source{Kind: backup.Hub, Dir: h.Dir(), View: h.View}).Write(w); err != nil {
			w.Header().Set(api.ErrorTrailer, text.Line(err.Error()))
		}
	}
}
