package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/hutch/hutch/agent/internal/kubeconfig"
	"github.com/hutch/hutch/agent/internal/secret"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/text"
)

func secretCommand() *cobra.Command {
	list := showing("ls", "List the secrets, without their values", 0, "/secrets", listing("NAME SOURCE HOSTS", func(s secret.Listed) []string {
		var hosts []string
		for _, b := range s.Hosts {
			form := cmp.Or(b.Header, "bearer")
			if b.Basic != "" {
				form = "basic " + b.Basic
			} else if s.Source == "certificate" {
				form = "TLS"
			} else if s.AWS {
				form = "SigV4"
			}
			hosts = append(hosts, fmt.Sprintf("%s (%s)", b.Host, form))
		}
		return []string{s.Name, s.Source, strings.Join(hosts, ", ")}
	}))
	lend := command("lend ID NAME@HOST...", "Give a task again, from your environment, a secret that a restart of the node lost", 2, -1,
		func(ctx context.Context, node *api.Client, args []string) error {
			lent, err := lentSecrets(args[1:])
			if err != nil {
				return err
			}
			return node.Call(ctx, http.MethodPost, api.Path("/tasks/%s/secrets", args[0]), lent, nil)
		})
	return group("secret", "Keep credentials on the host", secretSetCommand(), secretImportCommand(),
		list, removing("Remove stored secrets", "/secrets/%s"), lend)
}

func secretSetCommand() *cobra.Command {
	const short = "Store a secret from standard input; hosts that it was bound to before stay bound"
	var hosts []string
	var form api.Binding
	var certificate, key string
	var isAWS bool
	cmd := command("set NAME --host HOST", short, 1, 1, func(ctx context.Context, node *api.Client, args []string) (err error) {
		s := api.Secret{Name: args[0]}
		if len(hosts) == 0 {
			hosts = grant.SecretHosts(s.Name)
		}
		if len(hosts) == 0 {
			return errors.New("give --host, the one place that the secret may go")
		}
		for _, form.Host = range hosts {
			s.Hosts = append(s.Hosts, form)
		}
		if certificate != "" {
			s.Certificate, err = readPEM(certificate, cmp.Or(key, certificate))
		} else {
			s.Value, err = readValue(s.Name)
		}
		if err == nil && isAWS {
			err = s.ValueIsAWSKey()
		}
		if err != nil {
			return err
		}
		return node.Call(ctx, http.MethodPost, "/secrets", s, nil)
	})
	cmd.Flags().StringSliceVar(&hosts, "host", nil, "a host that may get it, with a port if only that one may")
	cmd.Flags().StringVar(&form.Header, "header", "", "send it as this header, not as a bearer token")
	cmd.Flags().StringVar(&form.Basic, "basic", "", "send it as this user's password")
	cmd.Flags().BoolVar(&isAWS, "aws", false, "sign with it: the value is KEY_ID:SECRET[:SESSION_TOKEN], or the JSON of credential_process")
	cmd.Flags().StringVar(&certificate, "cert", "", "store this PEM client certificate, in place of a value")
	cmd.Flags().StringVar(&key, "key", "", "the certificate's key, if it is in another file")
	return cmd
}

func readValue(name string) (api.SecretValue, error) {
	if !isTerminal(os.Stdin) {
		value, err := readFile("-", api.MaxSecret)
		return api.CleanSecret(value), err
	}
	fmt.Fprintf(os.Stderr, "Value of %s: ", text.Line(name))
	defer fmt.Fprintln(os.Stderr)
	value, err := term.ReadPassword(int(os.Stdin.Fd()))
	return api.CleanSecret(value), err
}

func readPEM(paths ...string) (pem api.SecretValue, err error) {
	for _, path := range slices.Compact(paths) {
		content, err := readFile(path, api.MaxSecret)
		if err != nil {
			return "", err
		}
		pem += api.CleanSecret(content) + "\n"
	}
	return pem, nil
}

func secretImportCommand() *cobra.Command {
	const short = "Store a kubeconfig's token or client certificate, and list its cluster under hosts"
	var path, kubeContext, name string
	cmd := command("import NAME", short, 1, 1, func(ctx context.Context, node *api.Client, args []string) error {
		cluster, err := kubeconfig.Import(kubeconfig.Files(path), kubeContext)
		if err != nil {
			return err
		}
		// "kubernetes" is in every API server's certificate, and inside a VM, loopback is the VM.
		name = cmp.Or(name, cluster.ServerName, cluster.Server.Hostname())
		if isLoopback(name) {
			name = "kubernetes"
		}
		host := api.Host{CAPEM: string(cluster.CA)}
		host.Address = net.JoinHostPort(cluster.Server.Hostname(), cmp.Or(cluster.Server.Port(), "443"))
		s := api.Secret{Name: args[0], Value: api.SecretValue(cluster.Token), Hosts: []api.Binding{{Host: name}}}
		if cluster.Cert != nil {
			s.Certificate = api.SecretValue(string(cluster.Cert) + "\n" + string(cluster.Key))
		}
		if err := s.Normalize(); err != nil {
			return err
		}
		if err := checkClustersStayApart(ctx, node, s, host.Address); err != nil {
			return err
		}
		if err := node.Call(ctx, http.MethodPut, api.Path("/hosts/%s", name), host, nil); err != nil {
			return err
		}
		if err := node.Call(ctx, http.MethodPost, "/secrets", s, nil); err != nil {
			return err
		}
		line := grant.Rule{Read: "https://" + strings.TrimSuffix(net.JoinHostPort(name, ""), ":") + "/**", API: "kubernetes", Secret: s.Name}
		fmt.Printf("Stored %s for %s. A task reads the cluster with:\ngrants:\n%s", s.Name, text.Line(name), text.Indent(text.Block(line.YAML()), "  "))
		return nil
	})
	cmd.Flags().StringVar(&path, "kubeconfig", "", "the file (default those of $KUBECONFIG, or ~/.kube/config)")
	cmd.Flags().StringVar(&kubeContext, "context", "", "the context, if not the current one")
	cmd.Flags().StringVar(&name, "host", "", "the name that tasks are to use; the server's certificate must have it")
	return cmd
}

// checkClustersStayApart refuses an import after which one cluster would get
// another's credential. Secrets are bound to names, and clusters often share one.
func checkClustersStayApart(ctx context.Context, node *api.Client, imported api.Secret, address string) error {
	var hosts []api.Host
	var secrets []secret.Listed
	if err := cmp.Or(node.Call(ctx, http.MethodGet, "/hosts", nil, &hosts), node.Call(ctx, http.MethodGet, "/secrets", nil, &secrets)); err != nil {
		return err
	}
	name := imported.Hosts[0].Host
	moves := slices.ContainsFunc(hosts, func(h api.Host) bool { return h.Name == name && h.Address != "" && h.Address != address })
	for _, s := range secrets {
		for _, bound := range s.Hosts {
			switch {
			case s.Name == imported.Name && bound.Host != name:
				return fmt.Errorf("%s is bound to %s, which would get this cluster's credential (choose another name, or run hutch secret rm %[1]s)",
					s.Name, bound.Host)
			case s.Name != imported.Name && bound.Host == name && moves:
				return fmt.Errorf("%s is another cluster's name, and this one would get its secret %s "+
					"(give --host another name from the server's certificate, or run hutch secret rm %[2]s)", name, s.Name)
			}
		}
	}
	return nil
}

func isLoopback(host string) bool {
	address, _ := netip.ParseAddr(host)
	return host == "localhost" || address.IsLoopback() || address.IsUnspecified()
}
