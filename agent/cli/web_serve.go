package cli

import (
	"context"

	"github.com/hutch/hutch/agent/internal/nodeconsole"
	"github.com/hutch/hutch/agent/internal/server"
)

// startConsole sets s.Console, and serves the node's console until ctx ends. wait returns once it has stopped.
func startConsole(ctx context.Context, s *server.Server) (wait func()) {
	service := nodeconsole.Start(ctx, s.Node, s.Version, s.Roles, s.Hold)
	s.Console = service
	return service.Wait
}
