package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/hutch/hutch/internal/api"
)

// keyboard shares standard input between a task and the questions about it.
type keyboard struct {
	once            sync.Once
	typed, answered chan []byte // closed at the end of input
	asking          atomic.Bool
}

// listen starts the one reader. With forTask unset, what is typed outside a question is dropped.
func (k *keyboard) listen(forTask bool) {
	k.once.Do(func() {
		k.typed, k.answered = make(chan []byte), make(chan []byte, 64)
		go func() {
			defer close(k.typed)
			defer close(k.answered)
			for {
				data := make([]byte, 16<<10)
				n, err := os.Stdin.Read(data)
				switch {
				case n > 0 && k.asking.Load():
					select {
					case k.answered <- data[:n]:
					default:
					}
				case n > 0 && forTask:
					k.typed <- data[:n]
				}
				if err != nil {
					return
				}
			}
		}()
	})
}

// sendInput writes what is typed, and the terminal's size as it changes, as lines of api.Input.
func (c *console) sendInput(w io.Writer) error {
	c.listen(true)
	encoder, resized := json.NewEncoder(w), make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	input := terminalSize()
	for !input.End {
		if err := encoder.Encode(input); err != nil {
			return err
		}
		select {
		case data, more := <-c.typed:
			input = api.Input{Data: data, End: !more}
		case <-resized:
			input = terminalSize()
		}
	}
	return encoder.Encode(input)
}

func terminalSize() api.Input {
	columns, rows, _ := term.GetSize(int(os.Stdin.Fd()))
	return api.Input{Rows: uint16(max(rows, 0)), Columns: uint16(max(columns, 0))}
}

// canAsk reports whether a person is at the terminal, with this command in the foreground.
func (c *console) canAsk() bool {
	foreground, err := unix.IoctlGetInt(int(os.Stdin.Fd()), unix.TIOCGPGRP)
	return isTerminal(os.Stdin) && isTerminal(os.Stderr) && (err != nil || foreground == unix.Getpgrp())
}

// ask returns the choice that is typed, whole or by its first letter; or "" when ctx or the input ends.
func (c *console) ask(ctx context.Context, subject, prompt string, choices ...string) string {
	c.endLine()
	if c.TTY {
		// The task has had the terminal: end any sequence, and undo colours, character sets and margins.
		fmt.Fprint(os.Stderr, "\x18\x1b\\\x1b[0m\x1b(B\x0f\x1b[?7h\x1b7\x1b[r\x1b8\x1b[J")
	}
	// Nothing that was typed before the question can answer it.
	_ = unix.IoctlSetInt(int(os.Stdin.Fd()), unix.TCFLSH, unix.TCIFLUSH)
	c.listen(c.Stdin)
	for len(c.answered) > 0 {
		<-c.answered
	}
	c.asking.Store(true)
	defer c.asking.Store(false)
	fmt.Fprint(os.Stderr, strings.ReplaceAll(subject, "\n", lineEnd()))
	for {
		fmt.Fprint(os.Stderr, prompt)
		line, ok := c.readLine(ctx)
		if !ok || rawMode.Load() {
			fmt.Fprint(os.Stderr, lineEnd())
		}
		if !ok {
			return ""
		}
		if at := slices.IndexFunc(choices, func(choice string) bool { return line == choice || line == choice[:1] }); at >= 0 {
			return choices[at]
		}
	}
}

func (k *keyboard) readLine(ctx context.Context) (line string, ok bool) {
	const interrupt, rubOut = 0x03, 0x7f
	for {
		var data []byte
		select {
		case data = <-k.answered:
		case <-ctx.Done():
		}
		if data == nil {
			return "", false
		}
		for _, key := range data {
			echo := ""
			switch {
			case key == '\n' || key == '\r':
				return strings.ToLower(strings.TrimSpace(line)), true
			case key == interrupt:
				return "", false
			case key == rubOut && line != "":
				line, echo = line[:len(line)-1], "\b \b"
			case key >= ' ' && key < rubOut && len(line) < 64:
				line, echo = line+string(rune(key)), string(rune(key))
			}
			if rawMode.Load() {
				fmt.Fprint(os.Stderr, echo)
			}
		}
	}
}
