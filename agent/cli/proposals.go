package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/text"
)

// inbox is where proposals are read and decided: a node, or a hub.
type inbox interface {
	// list returns the open proposals or, if which says so, the latest in any state. Oldest come first.
	list(ctx context.Context, which allFlags) ([]api.Proposal, error)
	// get finds one by its id, or the start of it.
	get(ctx context.Context, id string) (*api.Proposal, error)
	// decide returns the proposal as it stands after the decision.
	decide(ctx context.Context, d api.Decision) (*api.Proposal, error)
	// open reads a proposal's body or, given a name, that attachment.
	open(ctx context.Context, id, attachment string) (io.ReadCloser, error)
}

// proposalCommands makes the commands that work on an inbox.
type proposalCommands struct {
	fleet bool // the proposals are of many nodes, and the commands are under hutch fleet
}

func (pc proposalCommands) all() []*cobra.Command {
	return []*cobra.Command{
		pc.list(), pc.withVerdict("Approve writes, and report what came of them", api.Approve),
		pc.withVerdict("Deny writes; one denial is final", api.Deny), pc.settle(),
	}
}

type nodeInbox struct{ node *api.Client }

func (n nodeInbox) list(ctx context.Context, which allFlags) ([]api.Proposal, error) {
	return call[[]api.Proposal](ctx, n.node, http.MethodGet, "/proposals"+which.query(), nil)
}

func (n nodeInbox) get(ctx context.Context, id string) (*api.Proposal, error) {
	return call[*api.Proposal](ctx, n.node, http.MethodGet, api.Path("/proposals/%s", id), nil)
}

func (n nodeInbox) decide(ctx context.Context, d api.Decision) (*api.Proposal, error) {
	return call[*api.Proposal](ctx, n.node, http.MethodPost, "/decisions", d)
}

func (n nodeInbox) open(ctx context.Context, id, attachment string) (io.ReadCloser, error) {
	path := api.Path("/proposals/%s/body", id)
	if attachment != "" {
		path = api.Path("/proposals/%s/attachments/%s", id, attachment)
	}
	return n.node.Open(ctx, http.MethodGet, path, nil, nil)
}

func (pc proposalCommands) command(use, short string, most int, do func(context.Context, inbox, []string) error) *cobra.Command {
	return command(use, short, 0, most, func(ctx context.Context, node *api.Client, args []string) error {
		if pc.fleet {
			return do(ctx, &hubInbox{fleetOf(ctx), map[string]string{}}, args)
		}
		return do(ctx, nodeInbox{node}, args)
	})
}

func (pc proposalCommands) list() *cobra.Command {
	var out printer
	var which allFlags
	var only proposalFilter
	var body bool
	var attachment string
	cmd := pc.command("proposals [ID]", "List the writes that wait, or show one in full", 1, func(ctx context.Context, box inbox, args []string) error {
		switch file := body || attachment != ""; {
		case file && (len(args) == 0 || body && attachment != ""):
			return errors.New("give a proposal's id, and one of --body and --attachment")
		case len(args) == 1 && only.set():
			return errIDsAndFilters
		case file:
			return printFile(box.open(ctx, args[0], attachment))
		case len(args) == 1:
			p, err := box.get(ctx, args[0])
			if err != nil {
				return err
			}
			return out.print(p, func() { fmt.Print(pc.describe(p)) })
		}
		proposals, err := only.list(ctx, box, which)
		if err != nil {
			return err
		}
		return out.print(proposals, func() { table(pc.rows(proposals)...) })
	})
	which.add(cmd, "in any state")
	only.add(cmd, pc.fleet)
	cmd.Flags().BoolVar(&body, "body", false, "print the whole body, as it will be sent")
	cmd.Flags().StringVar(&attachment, "attachment", "", "print the file that the task attached under this name")
	return out.flag(cmd)
}

func (pc proposalCommands) describe(p *api.Proposal) string {
	if pc.fleet {
		return "On node " + text.Line(p.Node) + ":\n" + describe(p)
	}
	return describe(p)
}

// rows is a table of proposals, with its heading.
func (pc proposalCommands) rows(proposals []api.Proposal) (rows [][]string) {
	add := func(id, node, task, state, decision string, rest ...string) {
		row := []string{id, task, state}
		if pc.fleet {
			row = []string{id, node, task, state, decision}
		}
		rows = append(rows, append(row, rest...))
	}
	add("ID", "NODE", "TASK", "STATE", "DECISION", "AGE", "METHOD", "URL")
	for _, p := range proposals {
		add(p.ID, p.Node, p.Task, stateInBrief(p.State, p.EarlierWrite().Sending), decisionCell(p.Decisions), age(p.Created), p.Method, text.Clip(p.URL, 120))
	}
	return rows
}

// decisionCell has the decisions that wait or, if none does, the latest.
func decisionCell(decisions []api.RelayedDecision) string {
	var shown []string
	for i, d := range decisions {
		if d.Waits() || shown == nil && i == len(decisions)-1 {
			shown = append(shown, fmt.Sprintf("%s by %s (%s)", d.Verdict, d.By, d.State))
		}
	}
	return cmp.Or(strings.Join(shown, ", "), "-")
}

// printFile copies out what a task wrote, unless it could not be opened. A terminal gets it as text.
func printFile(file io.ReadCloser, err error) error {
	if err != nil {
		return err
	}
	defer file.Close()
	if !isTerminal(os.Stdout) {
		_, err := io.Copy(os.Stdout, file)
		return err
	}
	lines := bufio.NewReaderSize(file, 64<<10)
	for {
		line, err := lines.ReadSlice('\n')
		fmt.Print(text.Block(string(line)))
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
}
