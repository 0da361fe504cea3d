package cli

import (
	"context"
	"net/http"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/agent/internal/doctor"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/home"
)

func doctorCommand() *cobra.Command {
	const short = "Try what hutch needs of this host, and say how to mend what fails"
	var out printer
	return out.flag(command("doctor", short, 0, 0, func(ctx context.Context, node *api.Client, _ []string) error {
		ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGINT)
		defer stop()
		slow := time.AfterFunc(3*time.Second, func() { say("still checking: a test VM has to start") })
		findings, err := diagnose(ctx, node)
		slow.Stop()
		if err != nil {
			return err
		}
		if err := out.print(findings, func() { showFindings(findings) }); err != nil {
			return err
		}
		if slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Level == doctor.Failure }) {
			return exit(1)
		}
		return nil
	}))
}

func diagnose(ctx context.Context, node *api.Client) (findings []doctor.Finding, err error) {
	dir, err := home.Find()
	if err != nil {
		return nil, err
	}
	if err := node.Call(ctx, http.MethodPost, "/doctor", nil, &findings); err != nil && ctx.Err() == nil {
		findings = doctor.Without(ctx, dir, err)
	}
	return append(findings, doctor.Host()...), context.Cause(ctx)
}

func showFindings(findings []doctor.Finding) {
	var rows [][]string
	for _, f := range findings {
		rows = append(rows, []string{string(f.Level), f.Code, f.Summary})
		if f.Remedy != "" {
			rows = append(rows, []string{"", "", "-> " + f.Remedy})
		}
	}
	table(rows...)
}
