package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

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

// desk makes the commands that work on an inbox.
type desk struct {
	connect func(ctx context.Context) (inbox, error)
	fleet   bool // its proposals are of many nodes, and its commands are under hutch fleet
}

var localDesk = desk{connect: func(context.Context) (inbox, error) { return nodeInbox{connect()}, nil }}

func proposalsCommand() *cobra.Command { return localDesk.proposalsCommand() }
func approveCommand() *cobra.Command   { return localDesk.approveCommand() }
func denyCommand() *cobra.Command      { return localDesk.denyCommand() }
func settleCommand() *cobra.Command    { return localDesk.settleCommand() }

type nodeInbox struct{ node *api.Client }

func (n nodeInbox) list(ctx context.Context, which allFlags) (proposals []api.Proposal, err error) {
	err = n.node.Call(ctx, http.MethodGet, "/proposals"+which.query(), nil, &proposals)
	return proposals, err
}

func (n nodeInbox) get(ctx context.Context, id string) (*api.Proposal, error) {
	p := &api.Proposal{}
	return p, n.node.Call(ctx, http.MethodGet, api.Path("/proposals/%s", id), nil, p)
}

func (n nodeInbox) decide(ctx context.Context, d api.Decision) (*api.Proposal, error) {
	p := &api.Proposal{}
	return p, n.node.Call(ctx, http.MethodPost, "/decisions", d, p)
}

func (n nodeInbox) open(ctx context.Context, id, attachment string) (io.ReadCloser, error) {
	path := api.Path("/proposals/%s/body", id)
	if attachment != "" {
		path = api.Path("/proposals/%s/attachments/%s", id, attachment)
	}
	return n.node.Open(ctx, http.MethodGet, path, nil, nil)
}

func (d desk) command(use, short string, most int, do func(context.Context, inbox, []string) error) *cobra.Command {
	cmd := command(use, short, 0, most, nil)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		box, err := d.connect(cmd.Context())
		if err != nil {
			return err
		}
		return do(cmd.Context(), box, args)
	}
	return cmd
}

func (d desk) proposalsCommand() *cobra.Command {
	var out printer
	var which allFlags
	var only proposalFilter
	var body bool
	var attachment string
	cmd := d.command("proposals [ID]", "List the writes that wait, or show one in full", 1, func(ctx context.Context, box inbox, args []string) error {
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
			return out.print(p, func() { fmt.Print(d.describe(p)) })
		}
		proposals, err := only.list(ctx, box, which)
		if err != nil {
			return err
		}
		return out.print(proposals, func() { table(d.rows(proposals)...) })
	})
	which.add(cmd, "in any state")
	only.add(cmd, d.fleet)
	cmd.Flags().BoolVar(&body, "body", false, "print the whole body, as it will be sent")
	cmd.Flags().StringVar(&attachment, "attachment", "", "print the file that the task attached under this name")
	return out.flag(cmd)
}

func (d desk) describe(p *api.Proposal) string {
	if d.fleet {
		return "On node " + text.Line(p.Node) + ":\n" + describe(p)
	}
	return describe(p)
}

// rows is a table of proposals, with its heading.
func (d desk) rows(proposals []api.Proposal) (rows [][]string) {
	add := func(id, node string, rest ...string) {
		row := []string{id}
		if d.fleet {
			row = append(row, node)
		}
		rows = append(rows, append(row, rest...))
	}
	add("ID", "NODE", "TASK", "STATE", "AGE", "METHOD", "URL")
	for _, p := range proposals {
		add(p.ID, p.Node, p.Task, string(p.State), age(p.Created), p.Method, text.Clip(p.URL, 120))
	}
	return rows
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
