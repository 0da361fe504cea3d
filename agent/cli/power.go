package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/text"
)

func powerCommand() *cobra.Command {
	var change api.PowerChange
	const short = "Change the limits while the node runs, in place of those in hutch.yaml"
	set := printing("set [flags]", short, 0, func(ctx context.Context, node *api.Client, _ []string) (api.Power, error) {
		if change == (api.PowerChange{}) {
			return api.Power{}, errors.New("give a limit to set, such as --budget 6W (see hutch power set --help)")
		}
		return call[api.Power](ctx, node, http.MethodPost, "/power", change)
	}, showPower)
	set.Example = "  hutch power set --budget 6W --daily off\n  hutch power set --reset"
	powerFlags(set, &change)
	show := showing("power", "Show watts, budget, battery and what each task draws", 0, "/power", showPower)
	show.AddCommand(set)
	return show
}

// powerFlags gives a command the flags that fill a change.
func powerFlags(cmd *cobra.Command, change *api.PowerChange) {
	limitFlag(cmd, &change.Budget, "budget", "the most that the board may draw, such as 6W")
	limitFlag(cmd, &change.Daily, "daily", "the most that it may use in a day, such as 100Wh")
	limitFlag(cmd, &change.BatteryFloor, "battery-floor", "the charge that tasks must leave, such as 20%")
	limitFlag(cmd, &change.MaxTemp, "max-temp", "the temperature at which tasks stop, such as 75C")
	cmd.Flags().BoolVar(&change.Reset, "reset", false, "go back to the limits in hutch.yaml")
}

func limitFlag[T any, P interface {
	*T
	pflag.Value
}](cmd *cobra.Command, limit **T, name, usage string) {
	cmd.Flags().Func(name, usage+", or off", func(value string) error {
		*limit = new(T)
		if strings.EqualFold(value, "off") || strings.EqualFold(value, "none") {
			return nil
		}
		return P(*limit).Set(value)
	})
}

func showPower(p api.Power) {
	table(powerRows(p)...)
	if len(p.History) > 1 {
		fmt.Print("\n", plotPower(p.History, p.Budget))
	}
	if len(p.Tasks) > 0 {
		fmt.Println()
		about := map[bool]string{true: "~"}[p.Estimated]
		listing("TASK NAME STATE PRIORITY WATTS JOULES NOTE", func(t api.PowerTask) []string {
			if t.Cores != nil {
				t.Reason = cmp.Or(t.Reason, fmt.Sprintf("held to %.2f cores", *t.Cores))
			}
			watts, joules := fmt.Sprintf("%s%.1f", about, t.Watts), fmt.Sprintf("%s%.0f", about, t.Joules)
			return []string{t.ID, cmp.Or(t.Name, "-"), string(t.State), t.Priority, watts, joules, t.Reason}
		})(p.Tasks)
	}
	for _, warning := range p.Warnings {
		fmt.Println("\nwarning:", text.Line(warning))
	}
}

func powerRows(p api.Power) (rows [][]string) {
	row := func(name string, parts ...string) {
		parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
		if len(parts) > 0 {
			rows = append(rows, []string{name + ":", strings.Join(parts, ", ")})
		}
	}
	limit := func(format string, value float64) string {
		return map[bool]string{true: fmt.Sprintf(format, value)}[value > 0]
	}
	source, estimate := "measured by "+p.Source, ""
	if p.Estimated {
		source, estimate = "an estimate from the processor's load", "an estimate"
	}
	row("board", p.BoardTitle+" ("+p.Board+")", map[bool]string{true: "mode " + p.Mode}[p.Mode != ""])
	row("power", fmt.Sprintf("%.1f W", p.Watts), source, fmt.Sprintf("%.1f W without tasks", p.Idle))
	if p.Headroom == nil {
		row("budget", "none")
	} else {
		row("budget", fmt.Sprintf("%g W", p.Budget), fmt.Sprintf("%.1f W of headroom", *p.Headroom))
	}
	row("today", fmt.Sprintf("%.2f Wh", p.TodayWh)+limit(" of %.6g Wh", p.DailyWh), estimate)
	if p.Battery != nil {
		row("battery", fmt.Sprintf("%.0f%%", *p.Battery), p.BatteryStatus, limit("floor %g%%", p.BatteryFloor))
	}
	if p.Temperature != nil {
		row("temperature", fmt.Sprintf("%.0f C", *p.Temperature), limit("limit %.0f C", p.MaxTemp))
	}
	row("firmware", p.Flags...)
	row("limits set by", p.ChangedBy)
	row("throttled by", p.Throttle)
	for _, hold := range p.Holds {
		row("held", hold)
	}
	return rows
}

// plotPower draws watts over time as bars, with the budget as a dashed line.
func plotPower(history []api.PowerSample, budget float64) string {
	const height, widest, finest = 6, 60, 5 * time.Second
	end := history[len(history)-1].Time
	span := max(end.Sub(history[0].Time), finest)
	columns := make([]float64, min(span/finest, widest))
	for i := range columns {
		to := end.Add(-span / time.Duration(len(columns)) * time.Duration(len(columns)-1-i))
		columns[i] = meanWatts(history, to.Add(-span/time.Duration(len(columns))), to)
	}
	top := max(slices.Max(columns), budget, 0.1)
	var plot strings.Builder
	for line := height; line > 0; line-- {
		label, blank := "", " "
		if budget > 0 && int(math.Ceil(budget/top*height)) == line {
			label, blank = fmt.Sprintf("%.1f W", budget), "╌"
		} else if line == height {
			label = fmt.Sprintf("%.1f W", top)
		}
		row := fmt.Sprintf("%8s │", label)
		for _, watts := range columns {
			eighths := int(math.Round((watts/top*height - float64(line-1)) * 8))
			row += []string{blank, "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"}[min(max(eighths, 0), 8)]
		}
		fmt.Fprintln(&plot, strings.TrimRight(row, " "))
	}
	fmt.Fprintf(&plot, "%8s └%s the last %s\n", "0 W", strings.Repeat("─", len(columns)), roughly(span))
	return plot.String()
}

// meanWatts weighs each point by how much of its span lies between from and to.
func meanWatts(history []api.PowerSample, from, to time.Time) (mean float64) {
	for i := 1; i < len(history); i++ {
		overlap := min(history[i].Time.Sub(from), to.Sub(from)) - max(history[i-1].Time.Sub(from), 0)
		mean += history[i].Watts * max(overlap, 0).Seconds() / to.Sub(from).Seconds()
	}
	return mean
}
