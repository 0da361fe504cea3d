package cli

import (
	"bufio"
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
	"github.com/hutch/hutch/internal/transfer"
)

// spanFlags choose two times in a task's life.
type spanFlags struct{ from, to string }

func (s *spanFlags) addTo(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVar(&s.from, "from", "", "only the changes since this checkpoint or step (default: the task's start)")
	cmd.Flags().StringVar(&s.to, "to", "", "only the changes up to this checkpoint or step (default: now)")
	return cmd
}

func (s *spanFlags) query() string { return api.Path("from=%s&to=%s", s.from, s.to) }

func diffCommand() *cobra.Command {
	var span spanFlags
	const short = "Show what a task has changed in its workspace, as a patch"
	return span.addTo(command("diff ID", short, 1, 1, func(ctx context.Context, node *api.Client, args []string) error {
		task, err := call[api.Task](ctx, node, http.MethodGet, api.Path("/tasks/%s", args[0]), nil)
		if err != nil {
			return err
		}
		sayIfRehearsed(task)
		patch, err := node.Open(ctx, http.MethodGet, api.Path("/tasks/%s/diff?", task.ID)+span.query(), nil, nil)
		if err != nil {
			return err
		}
		defer patch.Close()
		if isTerminal(os.Stdout) {
			return sayLeftOut(showPatch(os.Stdout, patch))
		}
		_, err = io.Copy(os.Stdout, patch)
		return sayLeftOut(err)
	}))
}

// showPatch prints a patch for a person: as text only, and without the encoded contents of binary files.
func showPatch(to io.Writer, patch io.Reader) error {
	for lines, binary := bufio.NewReader(patch), false; ; {
		line, err := lines.ReadString('\n')
		switch {
		case line == "GIT binary patch\n":
			binary = true
			fmt.Fprintln(to, "[a binary or very large file: the patch holds it when it goes to a file or a pipe]")
		case !binary || strings.HasPrefix(line, "diff --git "):
			binary = false
			fmt.Fprint(to, text.Block(line))
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func sayIfRehearsed(task api.Task) {
	for _, step := range task.Steps {
		if step.Rehearsal {
			say("step %s was only rehearsed, so the files that it wrote may tell of things that have not happened", step.Name)
		}
	}
}

// sayLeftOut turns the note at the end of a whole answer into a line for the user.
func sayLeftOut(err error) error { return transfer.TellLeftOut(err, sayLine) }
