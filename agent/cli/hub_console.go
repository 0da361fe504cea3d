package cli

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"net/http"

	webconsole "github.com/hutch/hutch/agent/internal/console"
	"github.com/hutch/hutch/agent/internal/server"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/sync/hub"
)

// startHubConsole serves the hub's console until ctx ends, and adds its routes to the hub's Unix
// socket, whose requests have their connection under connKey. wait returns once it has stopped.
func startHubConsole(ctx context.Context, h *hub.Hub, socket *http.ServeMux) (wait func(), err error) {
	settings := consoleSettings(config.NewFile(h.Dir().Config()))
	if _, err := settings(); err != nil {
		return nil, err
	}
	service := webconsole.Start(ctx, webconsole.Host{
		Backend: webconsole.OfHub(h), Dir: string(h.Dir()), Settings: settings, SettingsFile: h.Dir().Config(),
		// A paired browser may see all. What it may do is for its key, and for each node, to say.
		Roles: func(uint32, string) []string { return []string{"approve", "admin"} },
		Audit: func(principal, detail string) error {
			slog.Info(detail, "by", principal)
			return nil
		},
	})
	socket.Handle("POST /v1/console/links", forOwner(func(_ *http.Request, uid uint32, name string) (any, error) { return service.Link(uid, name) }))
	socket.Handle("GET /v1/console/devices", forOwner(func(*http.Request, uint32, string) (any, error) { return service.Devices() }))
	socket.Handle("DELETE /v1/console/devices/{device}", forOwner(func(r *http.Request, _ uint32, name string) (any, error) {
		return struct{}{}, service.Revoke(r.PathValue("device"), name)
	}))
	return service.Wait, nil
}

// forOwner answers the user who runs the hub, and root.
func forOwner(handle func(r *http.Request, uid uint32, name string) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var answer any
		status, err := http.StatusForbidden, errors.New("only the user who runs the hub may pair browsers with it")
		if uid, name, ok := server.Owner(r.Context().Value(connKey{}).(*net.UnixConn)); ok {
			status = http.StatusConflict
			answer, err = handle(r, uid, name)
		}
		w.Header().Set("Content-Type", "application/json")
		if err != nil {
			w.WriteHeader(status)
			answer = api.Error{Message: err.Error()}
		}
		_ = json.NewEncoder(w).Encode(answer)
	}
}
