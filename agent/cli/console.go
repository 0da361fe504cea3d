package cli

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/text"
)

func terminalFlags(flags *pflag.FlagSet, t *api.Terminal) {
	flags.BoolVarP(&t.Stdin, "interactive", "i", false, "pass standard input to the command")
	flags.BoolVarP(&t.TTY, "tty", "t", false, "give the command a terminal, and with it control of yours")
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// rawMode is set while the terminal turns no line feed into a new line.
var rawMode atomic.Bool

func lineEnd() string {
	if rawMode.Load() {
		return "\r\n"
	}
	return "\n"
}

// console is this command's standard files, as a task uses them.
type console struct {
	api.Terminal
	outputs map[string]*output
	midLine bool // the task's last output to the terminal ended no line
	close   func()
	keyboard
}

// output is one standard file. On a terminal, and without -t, a task gets to write text only.
type output struct {
	file     *os.File
	terminal bool
	partial  []byte // the start of a character
}

func openConsole(t api.Terminal) *console {
	c := &console{Terminal: t, outputs: map[string]*output{
		api.Stdout: {file: os.Stdout, terminal: isTerminal(os.Stdout)},
		api.Stderr: {file: os.Stderr, terminal: isTerminal(os.Stderr)},
	}}
	var before *term.State
	if t.Stdin && t.TTY && isTerminal(os.Stdin) {
		before, _ = term.MakeRaw(int(os.Stdin.Fd()))
		rawMode.Store(before != nil)
	}
	c.close = sync.OnceFunc(func() {
		for _, out := range c.outputs {
			fmt.Fprint(out.file, text.Line(string(out.partial)))
		}
		if rawMode.Swap(false) {
			_ = term.Restore(int(os.Stdin.Fd()), before)
		}
	})
	return c
}

// show writes an event's output, if it has any.
func (c *console) show(event api.Event) (err error) {
	if event.Stream == api.Note {
		c.say("%s", event.Data)
	}
	out := c.outputs[event.Stream]
	if out == nil || len(event.Data) == 0 {
		return nil
	}
	if out.terminal || out.file == os.Stderr {
		c.midLine = event.Data[len(event.Data)-1] != '\n'
	}
	if !out.terminal || c.TTY {
		_, err = out.file.Write(event.Data)
		return err
	}
	data := append(out.partial, event.Data...)
	whole := len(data)
	for at := whole - 1; at >= max(0, len(data)-utf8.UTFMax); at-- {
		if utf8.RuneStart(data[at]) {
			if !utf8.FullRune(data[at:]) {
				whole = at
			}
			break
		}
	}
	out.partial = data[whole:]
	// Progress bars go back over their own line, which can hide nothing of ours.
	lines := strings.Split(string(data[:whole]), "\r")
	for i := range lines {
		lines[i] = text.Block(lines[i])
	}
	_, err = out.file.WriteString(strings.Join(lines, "\r"))
	return err
}

// say is say on a line of its own.
func (c *console) say(format string, args ...any) {
	c.endLine()
	say(format, args...)
}

func (c *console) endLine() {
	if c.midLine {
		fmt.Fprint(os.Stderr, lineEnd())
		c.midLine = false
	}
}
