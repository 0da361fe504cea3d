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
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/units"
)

func auditCommand() *cobra.Command {
	var out printer
	var only auditFilter
	cmd := command("audit", "Print the audit log, or the records that fit every filter", 0, 0, func(ctx context.Context, node *api.Client, _ []string) error {
		q, err := only.resolve(func(task string) (api.Task, error) {
			return call[api.Task](ctx, node, http.MethodGet, api.Path("/tasks/%s", task), nil)
		})
		if err != nil {
			return err
		}
		search := q.Search(storedNames(ctx, node))
		w := bufio.NewWriter(os.Stdout)
		return errors.Join(withExport(ctx, node, nil, func(export io.Reader) error {
			return audit.Read(export, func(audit.Seal) error { return nil }, func(r audit.Record, leaf []byte) (err error) {
				switch {
				case !search.Matches("", leaf):
				case out.json:
					_, err = fmt.Fprintln(w, harmlessJSON(string(leaf)))
				default:
					_, err = fmt.Fprintln(w, text.Line(auditLine(r)))
				}
				return err
			})
		}), w.Flush())
	})
	only.add(cmd)
	export := command("export", "Print the log with its signed checkpoint, to keep or verify elsewhere", 0, 0,
		func(ctx context.Context, node *api.Client, _ []string) error {
			return withExport(ctx, node, nil, printExport)
		})
	head := showing("checkpoint", "Print the log's signed head; kept elsewhere, it shows a later cut or rewrite", 0, "/audit?head=1",
		func(seal audit.Seal) { fmt.Print(seal.SignedHead) })
	cmd.AddCommand(verifyCommand(), export, head)
	return out.flag(cmd)
}

func printExport(export io.Reader) error {
	if isTerminal(os.Stdout) {
		return errors.New("send it to a file, by adding: > audit.jsonl")
	}
	_, err := io.Copy(os.Stdout, export)
	return err
}

// withExport reads the file that args names, or else the node's own log.
func withExport(ctx context.Context, node *api.Client, args []string, read func(io.Reader) error) (err error) {
	var export io.ReadCloser
	if len(args) > 0 {
		export, err = openFile(args[0])
	} else {
		export, err = node.Open(ctx, http.MethodGet, "/audit", nil, nil)
	}
	if err != nil {
		return err
	}
	defer export.Close()
	return read(export)
}

func auditLine(r audit.Record) string {
	facts := []string{r.Verdict, r.State, r.Method, r.URL}
	add := func(present bool, format string, args ...any) {
		if present {
			facts = append(facts, fmt.Sprintf(format, args...))
		}
	}
	add(r.Status != 0, "-> %d", r.Status)
	add(r.Proposal != "", "proposal %s", r.Proposal)
	add(r.Secret != "", "secret %s", r.Secret)
	add(r.Blanked, "blanked")
	add(r.Principal != "", "by %s", r.Principal)
	add(r.Kind == audit.Config, "%s", r.Rule)
	if r.Sent != nil && r.Received != nil {
		add(true, "sent %s, received %s", byteCount(*r.Sent), byteCount(*r.Received))
	}
	add(r.Detail != "", "(%s)", r.Detail)
	return fmt.Sprintf("%4d  %s  %-12s  %-10s  %s", r.Seq, r.Time.Local().Format(time.DateTime), cmp.Or(r.Task, "-"), r.Kind,
		strings.Join(slices.DeleteFunc(facts, func(fact string) bool { return fact == "" }), " "))
}

func verifyCommand() *cobra.Command {
	const short = "Hash the node's log, or an export, anew and check it against its signed checkpoints"
	var out printer
	var key string
	var paths []string
	cmd := command("verify [EXPORT]", short, 0, 1, func(ctx context.Context, node *api.Client, args []string) error {
		var kept []string
		for _, path := range paths {
			checkpoint, err := readFile(path, 64*units.KiB)
			if err != nil {
				return err
			}
			kept = append(kept, string(checkpoint))
		}
		return withExport(ctx, node, args, func(export io.Reader) error {
			seal, err := audit.Verify(export, key, kept...)
			if err != nil {
				return fmt.Errorf("the audit log does NOT verify: %w", err)
			}
			return out.print(seal, func() {
				fmt.Printf("The audit log is verified: %d records, signed by %s\n", seal.Size, text.Line(seal.Key))
			})
		})
	})
	cmd.Flags().StringArrayVar(&paths, "checkpoint", nil, "a file from hutch audit checkpoint, which the log must extend")
	cmd.Flags().StringVar(&key, "key", "", "the key that must have signed it, as an earlier verify printed it")
	return out.flag(cmd)
}
