package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/operator"
)

func keysCommand() *cobra.Command {
	list := printing("ls", "List the keys that nodes obey", 0, func(ctx context.Context, _ *api.Client, _ []string) ([]message.Operator, error) {
		roster, err := fleetOf(ctx).Roster(ctx)
		return roster.Operators, err
	}, listing("NAME ROLES KEY KEPT", func(o message.Operator) []string {
		kept := "in a file"
		if o.Browser {
			kept = "in a browser"
		}
		return []string{o.Name, strings.Trim(fmt.Sprint(o.Roles), "[]"), o.Key.String(), kept}
	}))
	remove := fleetAction("rm NAME...", "Revoke operators' keys", 1, -1, func(ctx context.Context, c *operator.Client, names []string) error {
		return c.ChangeRoster(ctx, func(operators []message.Operator) ([]message.Operator, error) {
			for _, name := range names {
				at := slices.IndexFunc(operators, func(o message.Operator) bool { return strings.EqualFold(o.Name, name) })
				if at < 0 {
					return nil, fmt.Errorf("there is no operator %q to revoke (see hutch fleet keys ls)", name)
				}
				operators = slices.Delete(operators, at, at+1)
			}
			return operators, nil
		})
	})
	return group("keys", "Operators' keys", list, newKeyCommand(), addKeyCommand(), remove)
}

func newKeyCommand() *cobra.Command {
	const short = "Make your own key for a fleet, and print it for the admin to add"
	var admin string
	var replace bool
	var cmd *cobra.Command
	cmd = command("new NAME --admin KEY [--hub URL]", short, 1, 1, func(_ context.Context, _ *api.Client, args []string) error {
		profile := operator.Profile{Name: strings.ToLower(args[0]), Hub: cmd.Flag("hub").Value.String()}
		dir, err := home.Own()
		if err := cmp.Or(err, checkOperator(profile.Name)); err != nil {
			return err
		}
		switch old, err := operator.Load(dir); {
		case errors.Is(err, operator.ErrNoKey):
		case err != nil:
			return err
		case old.Name == message.Admin || !replace:
			return fmt.Errorf("%s holds the key of %s (use another HUTCH_HOME; or --replace, for any but the admin's)", dir, old.Name)
		default:
			admin, profile.Hub, profile.HubCA = cmp.Or(admin, old.Admin.String()), cmp.Or(profile.Hub, old.Hub), old.HubCA
		}
		if err := profile.Admin.UnmarshalText([]byte(admin)); err != nil {
			return fmt.Errorf("--admin: %w", err)
		}
		ca, err := readText(cmd.Flag("hub-ca").Value.String())
		if err != nil {
			return err
		}
		profile.HubCA = cmp.Or(ca, profile.HubCA)
		id := operator.New(dir, profile)
		if err := id.Save(); err != nil {
			return err
		}
		fmt.Println(id.Signer.Public())
		flags := "--role approve,dispatch"
		if replace {
			flags = "--replace"
		}
		say("the admin adds it with: hutch fleet keys add %s -- %s %s", flags, id.Name, id.Signer.Public())
		return nil
	})
	cmd.Annotations = map[string]string{needsNoHub: "yes"}
	cmd.Flags().StringVar(&admin, "admin", "", "the first admin's public key, from hutch fleet status")
	cmd.Flags().BoolVar(&replace, "replace", false, "rotate the key that you have")
	return cmd
}

func checkOperator(name string) error {
	if name == message.Admin {
		return errors.New("admin is not a name for an operator (to replace the admin's key, run hutch hub rotate admin)")
	}
	person, device, second := strings.Cut(name, "@")
	if second {
		return cmp.Or(message.CheckName(person), message.CheckName(device))
	}
	return message.CheckName(name)
}

func addKeyCommand() *cobra.Command {
	const short = "Add an operator, or change their roles; NAME@DEVICE is a further key that shares NAME's vote"
	var roles []string
	var browser, replace bool
	cmd := fleetAction("add NAME KEY", short, 2, 2, func(ctx context.Context, c *operator.Client, args []string) error {
		added := message.Operator{Name: strings.ToLower(args[0]), Browser: browser}
		if err := cmp.Or(checkOperator(added.Name), added.Key.UnmarshalText([]byte(args[1]))); err != nil {
			return err
		}
		known := []string{string(message.RoleDispatch), string(message.RoleApprove), string(message.RoleDiagnose)}
		for _, role := range roles {
			if !slices.Contains(known, strings.ToLower(role)) {
				return fmt.Errorf("unknown role %q (%s)", role, text.Hint(role, known))
			}
			added.Roles = append(added.Roles, message.Role(strings.ToLower(role)))
		}
		if added.Key.Equal(c.Trust.Admins.Admin) {
			return errors.New("that is the key of admin, who would have two votes")
		}
		return c.ChangeRoster(ctx, func(operators []message.Operator) ([]message.Operator, error) {
			return withOperator(operators, added, replace)
		})
	})
	cmd.Flags().StringSliceVar(&roles, "role", nil, "any of dispatch, approve and diagnose (default: those they have, or else approve)")
	cmd.Flags().BoolVar(&browser, "browser", false, "the key is in a browser, as the console shows it")
	cmd.Flags().BoolVar(&replace, "replace", false, "revoke the key that has this name, and put this one in its place")
	return cmd
}

// withOperator returns the list with a key added. Without roles, it gets those that its name has, or else approve.
func withOperator(operators []message.Operator, added message.Operator, replace bool) (next []message.Operator, _ error) {
	for _, o := range operators {
		switch sameName, sameKey := o.Name == added.Name, slices.Equal(o.Key, added.Key); {
		case !sameName && sameKey:
			return nil, fmt.Errorf("that is the key of %s, who would have two votes", o.Name)
		case !sameName:
			next = append(next, o)
		case !sameKey && !replace:
			return nil, fmt.Errorf("%s has another key (to keep both, name this one %s@DEVICE, with a new DEVICE; to revoke the other, add --replace)",
				o.Name, message.Person(o.Name))
		default:
			added.Browser = added.Browser || sameKey && o.Browser // a change of roles does not take a key out of its browser
			if added.Roles == nil {
				added.Roles = o.Roles
			}
		}
	}
	if added.Roles == nil {
		added.Roles = []message.Role{message.RoleApprove}
	}
	return append(next, added), nil
}
