package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"github.com/hutch/hutch/agent/internal/diagnosis"
	"github.com/hutch/hutch/agent/internal/doctor"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/sync/message"
)

func diagnosisCommands() []*cobra.Command {
	none := func() (any, error) { return nil, nil }
	var lines int
	var since units.Duration
	journal := inquiry(message.KindJournal, "Print the end of nodes' own logs, with the trace of any crash", answerTimeout, func() (any, error) {
		if lines < 1 || lines > diagnosis.MostLines {
			return nil, fmt.Errorf("--lines takes 1 to %d", diagnosis.MostLines)
		}
		return message.Journal{Lines: lines, Since: wholeSeconds(since)}, nil
	})
	journal.Flags().IntVarP(&lines, "lines", "n", diagnosis.DefaultLines, "how many entries")
	journal.Flags().Var(&since, "since", "only the entries of this last stretch of time, by the node's clock")
	var asked message.Config
	config := inquiry(message.KindConfig, "Read back nodes' configuration, without secrets", answerTimeout, func() (any, error) { return asked, nil })
	config.Flags().BoolVar(&asked.Defaults, "defaults", false, "also show the keys that have their default values")
	return []*cobra.Command{
		inquiry(message.KindDoctor, "Run hutch doctor on nodes", units.Duration(diagnosis.DoctorTimeout)+answerTimeout, none),
		journal, config,
		inquiry(message.KindInventory, "List nodes' models, images and secrets' names, and what fills their disks", answerTimeout, none),
		fleetExecCommand(),
	}
}

// wholeSeconds rounds up, since 0 stands for the default.
func wholeSeconds(d units.Duration) int64 {
	return int64((time.Duration(d) + time.Second - 1) / time.Second)
}

// diagnosisResult is what a node says to an inquiry that only reads.
type diagnosisResult interface {
	show() error
	tellsOfFailure() bool
}

func decodeResult(r reply) (diagnosisResult, error) {
	result := map[message.Kind]diagnosisResult{
		message.KindDoctor: new(doctorResult), message.KindJournal: &journalResult{node: r.Node},
		message.KindConfig: &configResult{node: r.Node}, message.KindInventory: &inventoryResult{node: r.Node},
		message.KindStandingList: new(standingResult),
	}[r.Kind]
	return result, r.decode(result)
}

type doctorResult []doctor.Finding

func (d doctorResult) show() error {
	showFindings(d)
	return nil
}

func (d doctorResult) tellsOfFailure() bool {
	return slices.ContainsFunc(d, func(f doctor.Finding) bool { return f.Level == doctor.Failure })
}

type journalResult struct {
	diagnosis.Journal
	node string
}

func (j journalResult) show() error {
	for _, e := range j.Entries {
		// Further lines are indented, so that none can pass for an entry or another node's heading.
		fmt.Println(e.Time.UTC().Format(time.RFC3339), strings.ReplaceAll(text.Block(e.Text), "\n", "\n    "))
	}
	if j.Omitted > 0 {
		say("%s: %d earlier entries are left out (--lines raises the count, within 128 KiB)", j.node, j.Omitted)
	}
	if j.Problem != "" {
		say("%s: a part of the journal cannot be read: %s", j.node, j.Problem)
	}
	return nil
}

func (journalResult) tellsOfFailure() bool { return false }

type configResult struct {
	diagnosis.Config
	node string
}

func (c configResult) show() error {
	if c.Problem != "" {
		say("%s allows nothing, since its config is broken: %s", c.node, c.Problem)
		return nil
	}
	// Through a tree, since a float would be printed with an exponent.
	var tree yaml.Node
	encoded, _ := json.Marshal(c.Values) // it was JSON before
	if err := yaml.Unmarshal([]byte(harmlessYAML(string(encoded))), &tree); err != nil {
		return err
	}
	useBlocks(&tree)
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(&tree); err != nil {
		return err
	}
	heading := c.Path
	if c.Version > 0 {
		heading += fmt.Sprint(", with version ", c.Version, " from the fleet")
	}
	fmt.Printf("# %s\n%s", text.Line(heading), text.Block(out.String()))
	if len(c.Omitted) > 0 {
		say("%s: too large to send, and left out: %s", c.node, strings.Join(c.Omitted, ", "))
	}
	return nil
}

// harmlessYAML escapes what JSON allows raw in a string, and YAML does not.
func harmlessYAML(encoded string) string {
	var out strings.Builder
	for _, r := range encoded {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			fmt.Fprintf(&out, `\U%08x`, r)
		}
	}
	return out.String()
}

func useBlocks(node *yaml.Node) {
	node.Style = 0
	for _, inner := range node.Content {
		useBlocks(inner)
	}
}

func (c configResult) tellsOfFailure() bool { return c.Problem != "" }

type inventoryResult struct {
	diagnosis.Inventory
	node string
}

func (v inventoryResult) show() error {
	rows := [][]string{{"KIND", "NAME", "SIZE", "DETAIL"}}
	for _, m := range v.Models {
		rows = append(rows, []string{"model", m.Name, byteCount(m.Size), cmp.Or(m.Problem, fmt.Sprintf("%.19s, %s", m.Digest, m.Source))})
	}
	for _, i := range v.Images {
		if i.BuiltIn {
			i.Source = "built in"
		}
		rows = append(rows, []string{"image", i.Name, byteCount(i.Size), cmp.Or(i.Problem, fmt.Sprintf("%.19s, %s", i.Digest, i.Source))})
	}
	for _, s := range v.Secrets {
		var hosts []string
		for _, b := range s.Hosts {
			hosts = append(hosts, b.Host)
		}
		rows = append(rows, []string{"secret", s.Name, "-", s.Source + ", for " + strings.Join(hosts, ", ")})
	}
	disk := v.Disk
	rows = append(rows, []string{"disk", "in all", byteCount(disk.Size), fmt.Sprintf("%s free, and %s left of the node's budget",
		byteCount(disk.Available), byteCount(disk.Free))})
	for _, name := range slices.Sorted(maps.Keys(disk.Used)) {
		rows = append(rows, []string{"disk", name, byteCount(disk.Used[name])})
	}
	table(append(rows, []string{"disk", "audit log", byteCount(disk.Log), "among the other files; it may take " + byteCount(disk.LogShare)})...)
	if v.Omitted > 0 {
		say("%s: %d more models, images or secrets are left out", v.node, v.Omitted)
	}
	if v.Problem != "" {
		say("%s: %s", v.node, v.Problem)
	}
	return nil
}

func (inventoryResult) tellsOfFailure() bool { return false }
