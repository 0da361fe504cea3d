package cli

import (
	"context"

	webconsole "github.com/hutch/hutch/agent/internal/console"
	"github.com/hutch/hutch/agent/internal/server"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
)

// startConsole sets s.Console, and serves the node's console until ctx ends. wait returns once it has stopped.
func startConsole(ctx context.Context, s *server.Server) (wait func()) {
	n := s.Node
	service := webconsole.Start(ctx, webconsole.Host{
		Backend: webconsole.OfNode(n, s.Version), Dir: string(n.Home()), Roles: s.Roles, Hold: s.Hold,
		Settings: consoleSettings(n.Config), SettingsFile: n.Home().Config(),
		Audit: func(principal, detail string) error {
			return n.DB.Append(audit.Record{Kind: audit.Config, Principal: principal, Detail: detail})
		},
	})
	s.Console = service
	return service.Wait
}

func consoleSettings(file *config.File) func() (config.Console, error) {
	return func() (config.Console, error) {
		cfg, err := file.Current()
		if err != nil {
			return config.Console{}, err
		}
		return cfg.Console, nil
	}
}
