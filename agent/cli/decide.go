package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/sync/operator"
)

// decider gives one verdict on each proposal that is named, or that its filters match.
type decider struct {
	proposalCommands
	printer
	only           proposalFilter
	every, yes     bool
	reason, digest string
	revision       int
	length         units.Duration  // of --for
	spreadTo       []operator.Node // the nodes that get each standing decision too
}

func (pc proposalCommands) withVerdict(short string, verdict api.Verdict) *cobra.Command {
	r := &decider{proposalCommands: pc}
	cmd := r.deciding(string(verdict)+" ID... | FILTER...", short, func() (api.Verdict, error) { return verdict, nil })
	r.addFor(cmd, verdict)
	if pc.fleet {
		cmd.Long += "\nWith an id and --for, --label gives the standing decision to every node with that label too."
	}
	return cmd
}

func (pc proposalCommands) settle() *cobra.Command {
	var sent, notSent bool
	r := &decider{proposalCommands: pc}
	cmd := r.deciding("settle ID... | FILTER... --sent|--not-sent", "Say whether writes in state unknown were done", func() (api.Verdict, error) {
		switch {
		case sent == notSent:
			return "", errors.New("check with the upstream, and then give --sent or --not-sent")
		case sent:
			return api.WasSent, nil
		}
		return api.WasNotSent, nil
	})
	cmd.Flags().BoolVar(&sent, "sent", false, "it was done")
	cmd.Flags().BoolVar(&notSent, "not-sent", false, "it was not done; the task may propose it anew")
	return cmd
}

func (r *decider) deciding(use, short string, chosen func() (api.Verdict, error)) *cobra.Command {
	cmd := r.command(use, short, -1, func(ctx context.Context, box inbox, ids []string) error {
		verdict, err := chosen()
		switch filtered := r.every || r.only.set(); {
		case err != nil:
			return err
		case len(ids) > 0 && r.length > 0 && len(r.only.labels) > 0 && !r.every && !r.only.setBesideLabels():
			if r.spreadTo, err = labelled(ctx, r.only.labels); err != nil {
				return err
			}
		case filtered && len(ids) > 0:
			return errIDsAndFilters
		case filtered:
			return r.decideMatches(ctx, box, verdict)
		case len(ids) == 0:
			return errors.New("give a proposal's id, a filter such as --task NAME, or --all")
		}
		return r.decideNamed(ctx, box, ids, verdict)
	})
	cmd.Long = short + ".\n\nWith filters, it lists the proposals that match them all, and asks once."
	r.only.add(cmd, r.fleet)
	cmd.Flags().BoolVar(&r.every, "all", false, "every proposal that waits for this")
	cmd.Flags().BoolVarP(&r.yes, "yes", "y", false, "do not ask")
	cmd.Flags().StringVar(&r.reason, "reason", "", "why; the task gets to read a denial's")
	cmd.Flags().StringVar(&r.digest, "digest", "", "decide only if the proposal has this digest")
	cmd.Flags().IntVar(&r.revision, "revision", 0, "decide only if the proposal is at this revision")
	return r.flag(cmd)
}

func (r *decider) decideNamed(ctx context.Context, box inbox, ids []string, verdict api.Verdict) error {
	var undone error
	for _, id := range ids {
		p, err := box.get(ctx, id)
		if err != nil {
			return err
		}
		// Whoever repeats the command has not seen what changed.
		if verdict == api.Approve && p.Revised() && r.revision == 0 {
			if r.yes || !isTerminal(os.Stdin) {
				return fmt.Errorf("proposal %s is stale: its effect has changed since it was approved (look at it with %s, and add --revision %d)",
					p.ID, r.howToShow(p.ID), p.Revision)
			}
			fmt.Fprint(os.Stderr, r.describe(p))
			if !agrees("It has changed since it was approved. Approve it as it is now?") {
				return errNotDecided
			}
		}
		if err := r.decide(ctx, box, p, verdict); errors.Is(err, errNotDone) {
			undone = errors.Join(undone, err) // the vote has counted, so the others go on
		} else if err != nil {
			return err
		}
	}
	return undone
}

var (
	errNotDecided = errors.New("nothing was decided")
	errNotDone    = errors.New("the write is not known to be done")
)

// decideMatches decides on the proposals as they were listed: one that arrives or changes meanwhile is left alone.
func (r *decider) decideMatches(ctx context.Context, box inbox, verdict api.Verdict) error {
	matches, err := r.only.list(ctx, box, allFlags{})
	if err != nil {
		return err
	}
	matches = slices.DeleteFunc(matches, func(p api.Proposal) bool {
		if err := p.CheckStanding(verdict); err != nil && r.length > 0 && p.State.Unsent() {
			say("proposal %s is left out: %v", p.ID, err)
			return true
		}
		switch {
		case verdict == api.Deny:
			return !p.State.Unsent() || p.Sending
		case verdict != api.Approve:
			return p.State != api.Unknown
		case slices.ContainsFunc(p.Decisions, func(d api.RelayedDecision) bool { return d.Waits() && d.Verdict == api.Deny }):
			say("proposal %s is left out, since a denial waits for its node", p.ID)
			return true
		case p.Revised():
			say("proposal %s is stale, and is left out: look at it with %s", p.ID, r.howToShow(p.ID))
			return true
		}
		return p.State != api.Pending
	})
	if len(matches) == 0 {
		say("no proposal that waits matches")
		return nil
	}
	r.showMatches(matches)
	if r.length > 0 {
		say("each decision also covers identical writes for %v", r.length)
	}
	switch {
	case r.yes:
	case !isTerminal(os.Stdin):
		return fmt.Errorf("%w, since there is no terminal to ask on (add --yes)", errNotDecided)
	case !agrees(fmt.Sprintf(questionsByVerdict[verdict], len(matches))):
		return errNotDecided
	}
	for i := range matches {
		err = errors.Join(err, r.decide(ctx, box, &matches[i], verdict))
	}
	return err
}

var questionsByVerdict = map[api.Verdict]string{
	api.Approve:    "Approve these %d?",
	api.Deny:       "Deny these %d?",
	api.WasSent:    "Settle these %d as sent?",
	api.WasNotSent: "Settle these %d as not sent?",
}

// showMatches leaves standard output to the outcomes.
func (r *decider) showMatches(matches []api.Proposal) {
	rows := r.rows(matches)
	rows[0] = append(rows[0], "PREVIEW")
	for i := range matches {
		rows[i+1] = append(rows[i+1], previewLine(&matches[i]))
	}
	writeTable(os.Stderr, rows)
}

// previewLine is the start of what a proposal would send, on one line. It says when there is more.
func previewLine(p *api.Proposal) string {
	const width = 60
	shown := p.Preview
	if _, payload, ok := strings.Cut(shown, "\nPayload:\n"); ok && isPublish(p) {
		shown = payload
	}
	shown = strings.Join(strings.Fields(shown), " ")
	if len(shown) > width {
		shown = text.Clip(shown, width) + " [cut]"
	}
	if p.MayRepeat {
		shown = "[MAY REPEAT A WRITE] " + shown
	}
	return shown
}

func (r *decider) decide(ctx context.Context, box inbox, p *api.Proposal, verdict api.Verdict) error {
	decision := p.Decide(verdict, r.reason)
	decision.Digest, decision.Revision = cmp.Or(r.digest, decision.Digest), cmp.Or(r.revision, decision.Revision)
	decision.For = r.length
	if err := p.CheckStanding(verdict); err != nil && r.length > 0 {
		return fmt.Errorf("proposal %s cannot be decided for a time: %w", p.ID, err)
	}
	if len(r.spreadTo) > 0 && p.Identical().Task != "" {
		return fmt.Errorf("the task of proposal %s has no name, so no other node has its like (leave out --label)", p.ID)
	}
	seen := p
	p, err := box.decide(ctx, decision)
	if err == nil {
		err = r.print(p, func() {
			fmt.Println(text.Line(outcome(p)))
			r.sayStanding(ctx, p, verdict)
		})
	}
	if err == nil {
		err = spread(ctx, r.spreadTo, r.only.labels, seen, decision)
	}
	if err == nil && r.fleet && r.length > 0 && verdict == api.Deny {
		err = checkDenialStands(p, fleetPrincipal(fleetOf(ctx)))
	}
	if err == nil && p.State == api.Stale {
		say("nothing was sent: look again with %s", r.howToShow(p.ID))
	}
	if err == nil && verdict == api.Approve && hasFailed(p) {
		return fmt.Errorf("proposal %s: %w", p.ID, errNotDone)
	}
	return err
}

// hasFailed reports whether a proposal that was just approved is neither done nor still on its way.
func hasFailed(p *api.Proposal) bool {
	stopped := slices.ContainsFunc(p.Plan, func(w api.PlannedWrite) bool { return !w.Done() && !w.Opaque })
	if p.State == api.Sent {
		return p.Status >= http.StatusBadRequest || stopped
	}
	return p.State != api.Pending && p.State != api.Approved
}

func (pc proposalCommands) howToShow(id string) string {
	if pc.fleet {
		return "hutch fleet proposals " + id
	}
	return "hutch proposals " + id
}

// agrees asks on the terminal. Keys that were typed before the question do not answer it.
func agrees(question string) bool {
	_ = unix.IoctlSetInt(int(os.Stdin.Fd()), unix.TCFLSH, unix.TCIFLUSH)
	fmt.Fprint(os.Stderr, question, " [y/N] ")
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n')
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}
