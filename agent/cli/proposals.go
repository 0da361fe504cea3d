package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/agent/internal/api"
	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/internal/text"
)

func proposalsCommand() *cobra.Command {
	var out printer
	var which allFlags
	var body bool
	cmd := command("proposals [ID]", "List the writes that wait, or show one in full", 0, 1, func(ctx context.Context, node *api.Client, args []string) error {
		switch {
		case len(args) == 1 && body:
			return printBody(ctx, node, args[0])
		case len(args) == 1:
			p, err := getProposal(ctx, node, args[0])
			if err != nil {
				return err
			}
			return out.print(p, func() { fmt.Print(describe(p)) })
		case body:
			return errors.New("--body needs a proposal's id")
		}
		var proposals []approval.Proposal
		if err := node.Call(ctx, http.MethodGet, "/proposals"+which.query(), nil, &proposals); err != nil {
			return err
		}
		return out.print(proposals, func() {
			listing("ID TASK STATE AGE METHOD URL", func(p approval.Proposal) []string {
				return []string{p.ID, p.Task, string(p.State), age(p.Created), p.Method, text.Clip(p.URL, 120)}
			})(proposals)
		})
	})
	which.add(cmd, "in any state")
	cmd.Flags().BoolVar(&body, "body", false, "print the whole body, as it will be sent")
	return out.flag(cmd)
}

func getProposal(ctx context.Context, node *api.Client, id string) (*approval.Proposal, error) {
	p := &approval.Proposal{}
	return p, node.Call(ctx, http.MethodGet, api.Path("/proposals/%s", id), nil, p)
}

func printBody(ctx context.Context, node *api.Client, id string) error {
	body, err := node.Open(ctx, http.MethodGet, api.Path("/proposals/%s/body", id), nil, nil)
	if err != nil {
		return err
	}
	defer body.Close()
	if !isTerminal(os.Stdout) {
		_, err := io.Copy(os.Stdout, body)
		return err
	}
	lines := bufio.NewReaderSize(body, 64<<10)
	for {
		line, err := lines.ReadSlice('\n')
		if fmt.Print(text.Block(string(line))); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
}

// describe is all that a person needs to decide. What the task wrote is behind a
// margin, and the request comes again last, where a long body cannot push it out of sight.
func describe(p *approval.Proposal) string {
	var out strings.Builder
	line := func(format string, args ...any) { out.WriteString(text.Line(fmt.Sprintf(format, args...)) + "\n") }
	line("Proposal %s from task %s is %s", p.ID, strings.TrimSpace(p.Task+" "+p.TaskName), p.State)
	line("  %s %s", p.Method, p.URL)
	for _, name := range slices.Sorted(maps.Keys(p.Header)) {
		line("  %s: %s", name, strings.Join(p.Header[name], ", "))
	}
	if p.Preview != "" {
		out.WriteString(text.Indent(text.Block(p.Preview), "  | "))
	}
	if len(p.AlreadySent) > 0 {
		line("The task was taken back to an earlier state. It has already sent:")
		for _, row := range earlierRows(p.AlreadySent) {
			line("%s", strings.Join(row, "  "))
		}
	}
	if p.MayRepeat {
		line("THIS MAY REPEAT ONE OF THOSE WRITES.")
	}
	if p.Reason != "" {
		line("Note: %s", p.Reason)
	}
	facts := []string{"body " + byteCount(p.BodySize)}
	if p.Secret != "" {
		facts = append(facts, "with secret "+p.Secret)
	}
	if p.State.Asks() {
		facts = append(facts, fmt.Sprintf("%d of %d approvals", len(p.Votes), p.Approvers), "expires in "+roughly(time.Until(p.Expires)))
	}
	line("%s %s (%s)", p.Method, text.Clip(p.URL, 200), strings.Join(facts, ", "))
	return out.String()
}

func earlierRows(writes []approval.Earlier) (rows [][]string) {
	for _, w := range writes {
		state := string(w.State)
		if w.Status != 0 {
			state += fmt.Sprint(" ", w.Status)
		}
		rows = append(rows, []string{"", w.ID, state, w.Method + " " + w.URL})
	}
	return rows
}

func outcome(p *approval.Proposal) string {
	summary := fmt.Sprintf("proposal %s is %s", p.ID, p.State)
	switch {
	case p.Status != 0:
		summary += fmt.Sprintf(": %s %s answered %d", p.Method, text.Clip(p.URL, 200), p.Status)
	case p.State == approval.Pending:
		summary += fmt.Sprintf(", with %d of %d approvals", len(p.Votes), p.Approvers)
	}
	if p.Reason != "" {
		summary += ": " + p.Reason
	}
	return summary
}

// deciding makes a command that gives one verdict on each proposal named.
func deciding(use, short string, verdict func() (approval.Verdict, error)) *cobra.Command {
	var out printer
	var reason, digest string
	var revision int
	cmd := command(use, short, 1, -1, func(ctx context.Context, node *api.Client, ids []string) error {
		verdict, err := verdict()
		for _, id := range ids {
			var p *approval.Proposal
			if err == nil {
				p, err = getProposal(ctx, node, id)
			}
			if err != nil {
				return err
			}
			decision := p.Decide(verdict, reason)
			decision.Digest, decision.Revision = cmp.Or(digest, decision.Digest), cmp.Or(revision, decision.Revision)
			p = &approval.Proposal{}
			if err = node.Call(ctx, http.MethodPost, "/decisions", decision, p); err == nil {
				err = out.print(p, func() { fmt.Println(text.Line(outcome(p))) })
			}
			if err == nil && p.State == approval.Stale {
				say("nothing was sent: look again with hutch proposals %s", p.ID)
			}
		}
		return err
	})
	cmd.Flags().StringVar(&reason, "reason", "", "why; the task gets to read a denial's")
	cmd.Flags().StringVar(&digest, "digest", "", "decide only if the proposal has this digest")
	cmd.Flags().IntVar(&revision, "revision", 0, "decide only if the proposal is at this revision")
	return out.flag(cmd)
}

func approveCommand() *cobra.Command {
	return deciding("approve ID...", "Approve writes, and report what came of them", func() (approval.Verdict, error) { return approval.Approve, nil })
}

func denyCommand() *cobra.Command {
	return deciding("deny ID...", "Deny writes; one denial is final", func() (approval.Verdict, error) { return approval.Deny, nil })
}

func settleCommand() *cobra.Command {
	var sent, notSent bool
	cmd := deciding("settle ID... --sent|--not-sent", "Say whether a write in state unknown was done", func() (approval.Verdict, error) {
		switch {
		case sent == notSent:
			return "", errors.New("check with the upstream, and then give --sent or --not-sent")
		case sent:
			return approval.WasSent, nil
		}
		return approval.WasNotSent, nil
	})
	cmd.Flags().BoolVar(&sent, "sent", false, "it was done")
	cmd.Flags().BoolVar(&notSent, "not-sent", false, "it was not done; the task may propose it anew")
	return cmd
}
