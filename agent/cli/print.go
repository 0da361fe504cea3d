package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/units"
)

// printer shows a result to a person or, with --json, to a program.
type printer struct{ json bool }

func (p *printer) flag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&p.json, "json", false, "print JSON")
	return cmd
}

func (p *printer) print(value any, forPeople func()) error {
	if !p.json {
		forPeople()
		return nil
	}
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := os.Stdout.WriteString(harmlessJSON(encoded.String()))
	return err
}

// harmlessJSON escapes the invisible characters that JSON allows raw. The value stays the same.
func harmlessJSON(encoded string) string {
	var out strings.Builder
	for _, r := range encoded {
		if unicode.IsGraphic(r) || r == '\n' {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

// printing makes a command that prints what fetch returns: through show, or as JSON.
func printing[Result any](use, short string, args int, fetch func(context.Context, *api.Client, []string) (Result, error), show func(Result)) *cobra.Command {
	var out printer
	return out.flag(command(use, short, args, args, func(ctx context.Context, node *api.Client, args []string) error {
		result, err := fetch(ctx, node, args)
		if err != nil {
			return err
		}
		return out.print(result, func() { show(result) })
	}))
}

// showing is printing for what a route returns. The command's arguments fill the route.
func showing[Answer any](use, short string, args int, route string, show func(Answer)) *cobra.Command {
	return printing(use, short, args, func(ctx context.Context, node *api.Client, args []string) (Answer, error) {
		return call[Answer](ctx, node, http.MethodGet, api.Path(route, args...), nil)
	}, show)
}

// removing makes a command that deletes what its arguments name.
func removing(short, route string) *cobra.Command {
	cmd := command("rm NAME...", short, 1, -1, forEach(http.MethodDelete, route))
	cmd.Aliases = []string{"remove"}
	return cmd
}

// table prints aligned rows. No cell can break out of its place.
func table(rows ...[]string) { writeTable(os.Stdout, rows) }

func writeTable(to io.Writer, rows [][]string) {
	var aligned strings.Builder
	w := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			fmt.Fprint(w, text.Line(cell), "\t")
		}
		fmt.Fprintln(w)
	}
	w.Flush()
	for line := range strings.Lines(aligned.String()) {
		fmt.Fprintln(to, strings.TrimRight(line, " \n"))
	}
}

// withValues drops the rows that have a name and no value.
func withValues(rows [][]string) [][]string {
	return slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" })
}

// listing returns a function that prints items as a table.
func listing[Item any](heading string, row func(Item) []string) func([]Item) {
	return func(items []Item) {
		rows := [][]string{strings.Fields(heading)}
		for _, item := range items {
			rows = append(rows, row(item))
		}
		table(rows...)
	}
}

func age(t time.Time) string { return roughly(time.Since(t)) }

func roughly(d time.Duration) string {
	for _, unit := range []time.Duration{24 * time.Hour, time.Hour, time.Minute} {
		if d >= 2*unit {
			return units.Duration(d.Truncate(unit)).String()
		}
	}
	return fmt.Sprint(int(max(d, 0).Seconds()), "s")
}

func byteCount(n int64) string { return units.Size(n).Rounded() }

func exitCode(code *int) string {
	if code == nil {
		return "-"
	}
	return fmt.Sprint(*code)
}
