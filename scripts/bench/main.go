// Command bench measures hutch beside its peers, in one run: bench HUTCH [PART...]
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/hutch/hutch/scripts/internal/must"
	"github.com/hutch/hutch/scripts/internal/rig"
)

type bench struct {
	*rig.Rig
	rows []string // with tabs between their cells
}

var parts = []struct {
	name string
	run  func(*bench)
}{
	{"start", (*bench).start}, {"standby", (*bench).standby}, {"clones", (*bench).clones}, {"bulk", (*bench).bulk},
	{"gate", (*bench).gate}, {"verdict", (*bench).verdict}, {"checkpoints", (*bench).checkpoints}, {"parked", (*bench).parked},
	{"postgres", (*bench).postgres}, {"signing", (*bench).signing}, {"credentials", (*bench).idleCredentials},
	{"workspace", (*bench).workspace}, {"commit", (*bench).commitImage}, {"sdk", (*bench).sdk},
	{"download", (*bench).download}, {"import", (*bench).importImage}, {"console", (*bench).console},
	{"dispatch", inFleet((*bench).dispatch)}, {"backlog", inFleet((*bench).backlog)},
	{"converge", inFleet((*bench).converge)}, {"links", inFleet((*bench).links)}, {"idle", inFleet((*bench).idleLink)},
	{"history", (*bench).history}, {"infer", (*bench).infer}, {"mcp", (*bench).mcp}, {"metered", (*bench).metered},
	{"language", (*bench).language}, {"language-power", (*bench).languagePower},
	{"power", (*bench).power}, {"solar", (*bench).solar}, {"schedule", (*bench).scheduleDisk},
	{"events", inFleet((*bench).events)}, {"upgrade", (*bench).upgrade}, {"plan", (*bench).plan}, {"greenhouses", (*bench).greenhouses},
}

func main() {
	rig.Main(func(r *rig.Rig, only []string) {
		b := &bench{Rig: r}
		var node struct{ Accel, Arch string }
		b.JSON(&node, "status")
		var failures error // of parts; the others' rows are still worth printing
		for _, part := range parts {
			if len(only) > 0 && !slices.Contains(only, part.name) {
				continue
			}
			fmt.Fprintln(os.Stderr, "==> Measuring:", part.name)
			if err := must.Catch(func() { part.run(b) }); err != nil {
				failures = errors.Join(failures, fmt.Errorf("%s: %w", part.name, err))
			}
		}
		fmt.Printf("\n%s, %s\n\n", node.Arch, map[string]string{"kvm": "on KVM", "tcg": "emulated"}[node.Accel])
		w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		fmt.Fprint(w, "WHAT\tHUTCH\tPEER\tTARGET\tRESULT\n", strings.Join(b.rows, ""))
		must.Do(errors.Join(w.Flush(), failures))
	})
}

func (b *bench) report(what, ours, peer, target string, met bool) {
	b.addRow(what, ours, peer, target, map[bool]string{true: "met", false: "MISSED"}[met])
}

// inform adds a row that has no target.
func (b *bench) inform(what, ours, peer string) { b.addRow(what, ours, peer, "-", "-") }

func (b *bench) addRow(cells ...string) { b.rows = append(b.rows, strings.Join(cells, "\t")+"\n") }

// compare reports two times against the most that their ratio may be.
func (b *bench) compare(what string, ours time.Duration, peerName string, peer time.Duration, most float64) {
	ratio := ours.Seconds() / peer.Seconds()
	b.report(what, fmt.Sprintf("%s (%.2fx)", ms(ours), ratio), peerName+": "+ms(peer), fmt.Sprintf("<= %vx", most), ratio <= most)
}

// compareSizes is compare for bytes.
func (b *bench) compareSizes(what string, ours int64, peerName string, peer int64, most float64) {
	ratio := float64(ours) / float64(peer)
	b.report(what, fmt.Sprintf("%s (%.2fx)", mib(ours), ratio), peerName+": "+mib(peer), fmt.Sprintf("<= %vx", most), ratio <= most)
}

// build returns the path of a static program. Some must live in the tree whose internals they use.
func (b *bench) build(pkg string) string {
	cmd := exec.Command("go", "build", "-trimpath", "-o", b.Dir, pkg)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	must.Get(rig.Output(cmd))
	return filepath.Join(b.Dir, filepath.Base(pkg))
}

// freshNode restarts the node with a config, so that one part's memory does not hide another's.
func (b *bench) freshNode(config string) process {
	b.Run("stop")
	b.Configure(config)
	var status struct{ PID process }
	b.JSON(&status, "status")
	return status.PID
}

// cancel ends the listed tasks and empties the list. A part also defers it, so that a failure leaves none running.
func (b *bench) cancel(ids *[]string) {
	if len(*ids) > 0 {
		b.Run(append([]string{"cancel"}, *ids...)...)
		*ids = nil
	}
}

// output returns what a program other than hutch prints.
func output(program string, args ...string) string {
	return must.Get(rig.Output(exec.Command(program, args...)))
}

// scan parses the number at the start of a text.
func scan[T time.Duration | int64](text string) (number T) {
	must.Get(fmt.Sscan(text, &number))
	return number
}

func timed(do func()) time.Duration {
	began := time.Now()
	do()
	return time.Since(began)
}

// medianOf takes a measurement so many times.
func medianOf(count int, measure func() time.Duration) time.Duration {
	times := make([]time.Duration, count)
	for i := range times {
		times[i] = measure()
	}
	return median(times)
}

func median[T time.Duration | int64 | float64](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

func ms(d time.Duration) string { return fmt.Sprintf("%.0f ms", d.Seconds()*1000) }

const mebibyte = 1 << 20

func mib(bytes int64) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/mebibyte) }
