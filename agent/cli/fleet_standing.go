package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/operator"
	"github.com/hutch/hutch/sync/report"
)

// endingWithin returns a client whose commands wait no longer than a standing decision would hold, and the end of that.
func endingWithin(c *operator.Client, length units.Duration) (*operator.Client, time.Time) {
	short := *c
	short.Life = min(c.Life, time.Duration(length))
	return &short, time.Now().Add(time.Duration(length)).UTC()
}

// sendDecision signs the end of a standing decision with it. A denial waits as long as any other, since it still ends its proposal.
func sendDecision(ctx context.Context, c *operator.Client, address string, d api.Decision) (done bool, err error) {
	signed := api.SignedDecision{Decision: d}
	if d.For > 0 {
		var short *operator.Client
		if short, signed.Until = endingWithin(c, d.For); d.Verdict == api.Approve {
			c = short
		}
	}
	return sendOne(ctx, c, address, message.KindDecide, signed)
}

// checkDenialStands fails if a node has taken a denial with --for as one whose time was over, and so has only denied the proposal.
func checkDenialStands(p *api.Proposal, by string) error {
	stands := slices.ContainsFunc(p.Standing, func(v api.StandingVote) bool { return v.By == by && v.For > 0 })
	if p.State != api.Denied || stands || slices.ContainsFunc(p.Decisions, api.RelayedDecision.Waits) {
		return nil
	}
	return fmt.Errorf("%s refuses no further writes, since by its date or the hub's the time was over (compare their clocks with yours)", p.Node)
}

// labelled returns the nodes that have all of some labels.
func labelled(ctx context.Context, labels []string) ([]operator.Node, error) {
	return fleetOf(ctx).Choose(ctx, operator.Choice{Labels: labels, All: true})
}

// spread gives a standing decision on a proposal to the other nodes. Each checks that it has the labels, so the hub cannot add one.
func spread(ctx context.Context, nodes []operator.Node, labels []string, p *api.Proposal, d api.Decision) error {
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(n operator.Node) bool { return n.Name == p.Node })
	if len(nodes) == 0 {
		return nil
	}
	c, until := endingWithin(fleetOf(ctx), d.For)
	body := api.NewStanding{IdenticalWrites: p.Identical(), Verdict: d.Verdict, Reason: d.Reason, For: d.For, Until: until, Labels: labels}
	body.Digest, body.Shown = d.Digest, p.ShownHash()
	sender := multiSend{wait: answerTimeout}
	sent, err := sender.deliver(ctx, c, nodes, message.KindStandingAdd, same(body, operator.Data{}))
	if err != nil {
		return fmt.Errorf("%w (the nodes may still take it: see hutch fleet commands --all)", err)
	}
	rows, refused := [][]string{{"NODE", "STANDING", "STATE", "REASON"}}, 0
	for _, command := range sent {
		rows = append(rows, []string{command.Node, body.StandingID(d.Verdict, fleetPrincipal(c)), string(command.State), withUpgradeHint(command.Reason)})
		if failed(command) {
			refused++
		}
	}
	writeTable(os.Stderr, rows) // standard output has the proposals' outcomes
	if refused > 0 {
		return fmt.Errorf("%d of the %d other nodes did not take the %s", refused, len(nodes), standingNouns[d.Verdict])
	}
	return nil
}

func fleetPrincipal(c *operator.Client) string { return "fleet:" + message.Person(c.Name) }

// standingResult is a node's own list.
type standingResult []api.Standing

func (s standingResult) show() error {
	listStanding(s, true)
	return nil
}

func (standingResult) tellsOfFailure() bool { return false }

// standingSurvey is what some nodes say that they hold.
type standingSurvey struct {
	held     []api.Standing
	nodes    []operator.Node
	unheard  []string // the names of those that are offline, or have not answered
	refusals error
}

// surveyStanding asks the chosen nodes, or all. It leaves no question waiting for those that are offline.
func surveyStanding(ctx context.Context, c *operator.Client, sender *multiSend) (s standingSurvey, err error) {
	sender.All = sender.All || len(sender.Names) == 0
	if s.nodes, err = sender.every(ctx, c); err != nil {
		return s, err
	}
	s.held = []api.Standing{}
	var online []operator.Node
	for _, n := range s.nodes {
		switch {
		case !n.Encrypts: // the first release has none
		case n.Online:
			online = append(online, n)
		default:
			s.unheard = append(s.unheard, n.Name)
		}
	}
	asker := *c
	asker.Life = min(c.Life, shortLife)
	sent, err := sender.deliver(ctx, &asker, online, message.KindStandingList, same(nil, operator.Data{}))
	if err != nil {
		return s, err
	}
	for i, command := range sent {
		command.Kind = message.KindStandingList // whatever the hub says
		var held []api.Standing
		switch r := readReply(c, online[i], command); {
		case r.State == report.Done:
			s.refusals = errors.Join(s.refusals, r.decode(&held))
		case failed(r.Command):
			s.refusals = errors.Join(s.refusals, r.failure())
		default:
			s.unheard = append(s.unheard, online[i].Name)
		}
		for _, one := range held {
			one.Node = online[i].Name
			s.held = append(s.held, one)
		}
	}
	return s, nil
}

// holders returns the whole id, if a node has told it, and the nodes that hold it or may.
func (s standingSurvey) holders(prefix string) (id string, nodes []operator.Node, err error) {
	names := slices.Clone(s.unheard)
	for _, held := range s.held {
		if !strings.HasPrefix(held.ID, prefix) {
			continue
		}
		if id != "" && id != held.ID {
			return "", nil, fmt.Errorf("more than one id starts with %q: give more of it", prefix)
		}
		id, names = held.ID, append(names, held.Node)
	}
	if id == "" && (len(names) == 0 || !message.IsTaskID(prefix)) { // its ids have the form of a task's
		return "", nil, fmt.Errorf("no node that has answered holds standing decision %.40s "+
			"(it may have ended; for nodes that are away, give the whole id)", prefix)
	}
	if id == "" {
		id = prefix
	}
	return id, slices.DeleteFunc(slices.Clone(s.nodes), func(n operator.Node) bool { return !slices.Contains(names, n.Name) }), nil
}

func fleetStandingCommand() *cobra.Command {
	var lister, remover multiSend
	ls := fleetAction("ls", standingLsShort+", as the nodes that are online tell them", 0, 0, func(ctx context.Context, c *operator.Client, _ []string) error {
		s, err := surveyStanding(ctx, c, &lister)
		if err != nil {
			return err
		}
		if len(s.unheard) > 0 {
			defer say("these nodes are offline or have not answered, and may hold more: %s", strings.Join(s.unheard, ", "))
		}
		return errors.Join(lister.print(s.held, func() { listStanding(s.held, true) }), s.refusals)
	})
	rm := fleetAction("rm ID...", standingRmShort, 1, -1, func(ctx context.Context, c *operator.Client, ids []string) error {
		s, err := surveyStanding(ctx, c, &remover)
		if err != nil {
			return err
		}
		for _, prefix := range ids {
			id, nodes, failure := s.holders(prefix)
			if failure == nil {
				failure = remover.send(ctx, c, nodes, message.KindStandingRemove, same(message.StandingTarget{ID: id}, operator.Data{}))
			}
			err = errors.Join(err, failure)
		}
		return errors.Join(err, s.refusals)
	})
	ls.Aliases, rm.Aliases = []string{"list"}, []string{"remove"}
	return group("standing", standingShort, lister.add(ls, answerTimeout), remover.add(rm, answerTimeout))
}
