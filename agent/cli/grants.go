package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hutch/hutch/agent/internal/secret"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/units"
)

// grantFlags are grants as the command line gives them.
type grantFlags struct{ read, write, deny, tcp, websocket, infer, sources, images, apis, secrets []string }

func (g *grantFlags) add(flags *pflag.FlagSet) {
	flags.StringArrayVar(&g.read, "read", nil, "allow reads: '[METHOD] URL', where * is one path segment and ** any number")
	flags.StringArrayVar(&g.write, "write", nil, "allow writes, each after approval: '[METHOD] URL'")
	flags.StringArrayVar(&g.deny, "deny", nil, "refuse, whatever else allows it: '[METHOD] URL'")
	flags.StringArrayVar(&g.tcp, "tcp", nil, "allow raw connections, each after approval: HOST:PORT")
	flags.StringArrayVar(&g.websocket, "websocket", nil, "allow WebSockets, each after approval: URL")
	flags.StringArrayVar(&g.infer, "infer", nil, "allow calls to one of the node's models: NAME")
	flags.StringArrayVar(&g.apis, "api", nil, "judge a host by its protocol: HOST=kubernetes, git, graphql, mcp, anthropic, openai or aws")
	flags.StringArrayVar(&g.secrets, "secret", nil, "add a stored secret to the grants on its hosts: NAME; or one from your environment: NAME@HOST")
}

// rules adds the flags' lines to others, and applies --api to all of them.
func (g *grantFlags) rules(rules []grant.Rule) ([]grant.Rule, error) {
	for _, flag := range []struct {
		values []string
		rule   func(string) grant.Rule
	}{
		{g.read, func(s string) grant.Rule { return grant.Rule{Read: s} }},
		{g.write, func(s string) grant.Rule { return grant.Rule{Write: s} }},
		{g.deny, func(s string) grant.Rule { return grant.Rule{Deny: s} }},
		{g.tcp, func(s string) grant.Rule { return grant.Rule{TCP: s} }},
		{g.websocket, func(s string) grant.Rule { return grant.Rule{WebSocket: s} }},
		{g.infer, func(s string) grant.Rule { return grant.Rule{Infer: s} }},
		{g.sources, func(s string) grant.Rule { return grant.Rule{Source: s} }},
		{g.images, func(s string) grant.Rule { return grant.Rule{Image: s} }},
	} {
		for _, value := range flag.values {
			rule := flag.rule(value)
			if err := rule.ValidateForTask(); err != nil {
				return nil, fmt.Errorf("--%s: %w", strings.Replace(rule.String(), ":", "", 1), err)
			}
			rules = append(rules, rule)
		}
	}
	for _, value := range g.apis {
		host, kind, ok := strings.Cut(value, "=")
		if !ok || kind == "" {
			return nil, fmt.Errorf("--api %s: write it as HOST=KIND", value)
		}
		applied := false
		err := onHost(rules, host, func(r *grant.Rule) error {
			if r.WebSocket == "" && !r.IsDatabase() {
				r.API, applied = strings.ToLower(kind), true
			}
			return r.ValidateForTask()
		})
		if err == nil && !applied {
			err = errNoGrant
		}
		if err != nil {
			return nil, fmt.Errorf("--api %s: %w", value, err)
		}
	}
	return rules, nil
}

var errNoGrant = errors.New("no grant names that host (add --read or --write)")

// onHost changes the lines that allow HTTP to a host. A wildcard line is left
// alone, since it would carry the change to other hosts.
func onHost(rules []grant.Rule, hostPort string, change func(*grant.Rule) error) error {
	host, _, err := grant.SplitHost(hostPort)
	if err != nil {
		return err
	}
	err = errNoGrant
	for i := range rules {
		if r := &rules[i]; r.Allows() && r.TCP == "" && r.Host() == host {
			if err = change(r); err != nil {
				return err
			}
		}
	}
	return err
}

// applySecrets puts each --secret on its hosts' lines, and returns those that are lent.
func (g *grantFlags) applySecrets(ctx context.Context, node *api.Client, rules []grant.Rule, presets []string) ([]api.Secret, error) {
	lent, err := lentSecrets(slices.DeleteFunc(slices.Clone(g.secrets), func(s string) bool { return !strings.Contains(s, "@") }))
	if err != nil {
		return nil, err
	}
	var stored []secret.Listed
	if slices.ContainsFunc(g.secrets, func(s string) bool { return !strings.Contains(s, "@") }) {
		if err := node.Call(ctx, http.MethodGet, "/secrets", nil, &stored); err != nil {
			return nil, err
		}
	}
	fromPresets, _ := grant.WithPresets(nil, presets) // checked with the task
	for _, value := range g.secrets {
		name, _, _ := strings.Cut(value, "@")
		hosts, err := hostsOf(value, stored)
		if err != nil {
			return nil, err
		}
		used := slices.ContainsFunc(fromPresets, func(r grant.Rule) bool { return r.Secret == name })
		for _, host := range hosts {
			err := onHost(rules, host, func(r *grant.Rule) error {
				used = true
				if r.Secret != "" && r.Secret != name {
					return fmt.Errorf("%s already has secret %s", r, r.Secret)
				}
				r.Secret = name
				return nil
			})
			if err != nil && !errors.Is(err, errNoGrant) {
				return nil, fmt.Errorf("--secret %s: %w", value, err)
			}
		}
		if !used {
			return nil, fmt.Errorf("--secret %s is for %s, and %w", value, strings.Join(hosts, ", "), errNoGrant)
		}
	}
	return lent, nil
}

func hostsOf(flag string, stored []secret.Listed) (hosts []string, err error) {
	if _, host, lent := strings.Cut(flag, "@"); lent {
		return []string{host}, nil
	}
	var names []string
	for _, s := range stored {
		names = append(names, s.Name)
		if s.Name == flag {
			for _, binding := range s.Hosts {
				hosts = append(hosts, binding.Host)
			}
			return hosts, nil
		}
	}
	if nearest := text.Nearest(flag, names); nearest != "" {
		return nil, fmt.Errorf("there is no secret %s (did you mean %s?)", flag, nearest)
	}
	return nil, fmt.Errorf("there is no secret %s (store it with hutch secret set, or take it from your environment with --secret %[1]s@HOST)", flag)
}

// lentSecrets takes each NAME@HOST out of the environment, so that a node which this command starts does not inherit it.
func lentSecrets(flags []string) (lent []api.Secret, err error) {
	for _, flag := range flags {
		name, host, ok := strings.Cut(flag, "@")
		if !ok {
			return nil, fmt.Errorf("%s: write it as NAME@HOST", flag)
		}
		at := slices.IndexFunc(lent, func(s api.Secret) bool { return s.Name == name })
		if at < 0 {
			value := api.CleanSecret([]byte(os.Getenv(name)))
			if value == "" {
				return nil, fmt.Errorf("%s: $%s is not set (export it first)", flag, name)
			}
			at, lent = len(lent), append(lent, api.Secret{Name: name, Value: value})
			_ = os.Unsetenv(name)
		}
		lent[at].Hosts = append(lent[at].Hosts, api.Binding{Host: host})
		if err := lent[at].Normalize(); err != nil {
			return nil, err
		}
	}
	return lent, nil
}

func grantCommand() *cobra.Command {
	const short = "Add grants to a live task for a while, within the policy"
	var flags grantFlags
	holds := units.Duration(15 * time.Minute)
	cmd := command("grant ID", short, 1, 1, func(ctx context.Context, node *api.Client, args []string) error {
		rules, err := flags.rules(nil)
		if err != nil {
			return err
		}
		lent, err := flags.applySecrets(ctx, node, rules, nil)
		if err == nil && lent != nil {
			err = node.Call(ctx, http.MethodPost, api.Path("/tasks/%s/secrets", args[0]), lent, nil)
		}
		if err != nil {
			return err
		}
		return node.Call(ctx, http.MethodPost, api.Path("/tasks/%s/grants", args[0]), api.AddedGrant{Grants: rules, For: holds}, nil)
	})
	flags.add(cmd.Flags())
	cmd.Flags().StringArrayVar(&flags.images, "image", nil, "allow it to start children on an image: NAME")
	cmd.Flags().Var(&holds, "for", "how long the grants hold")
	return cmd
}
