package boards

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hutch/hutch/internal/text"
)

// Outside is a meter that is no part of the board, such as a smart plug or a charge controller.
type Outside struct {
	// Fetch returns its latest message: a number, or JSON. Calls do not overlap.
	Fetch func() (string, error)
	// Field is the path to the number in JSON, such as ENERGY.Power.
	Field string
	// Every is the least time between calls of Fetch, and Lag how long the meter takes to show a change.
	Every, Lag time.Duration
}

const commandTimeout = 10 * time.Second

// Command returns an Outside's Fetch that runs a shell command in dir.
func Command(dir, script string) func() (string, error) {
	return func() (string, error) { return run(commandTimeout, dir, "/bin/sh", "-c", script) }
}

// Mailbox holds the latest message of a meter that sends them by itself.
type Mailbox struct {
	Life time.Duration // how long a message is believed

	mu      sync.Mutex
	message string
	at      time.Time
}

// Put may be called from any goroutine.
func (m *Mailbox) Put(message []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.message, m.at = string(message[:min(len(message), maxMessage)]), time.Now()
}

// Fetch is for an Outside.
func (m *Mailbox) Fetch() (string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.at) > m.Life {
		return "", fmt.Errorf("no message has come in the last %v", m.Life)
	}
	return m.message, nil
}

// number allows the unit after it, and a decimal comma.
func (o *Outside) number(unit string) (float64, error) {
	message, err := o.Fetch()
	if err != nil {
		return 0, err
	}
	written := text.Decode([]byte(message))
	if o.Field != "" {
		written = field(written, o.Field)
	}
	written = strings.TrimSpace(strings.TrimSuffix(strings.ToUpper(strings.TrimSpace(written)), unit))
	value, err := strconv.ParseFloat(strings.Replace(written, ",", ".", 1), 64)
	switch shown := text.Clip(strings.TrimSpace(message), 80); {
	case err == nil:
		return value, nil
	case o.Field != "":
		return 0, fmt.Errorf("%q has no number at %s", shown, o.Field)
	default:
		return 0, fmt.Errorf("%q is not a number (for JSON, give a field)", shown)
	}
}

func field(message, path string) string {
	var value any
	_ = json.Unmarshal([]byte(message), &value) // what is not JSON has no field
	for key := range strings.SplitSeq(path, ".") {
		list, _ := value.([]any)
		object, _ := value.(map[string]any)
		value = object[key]
		if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(list) {
			value = list[i]
		}
	}
	return fmt.Sprint(value)
}

const maxMessage = 64 << 10

// prefixWriter keeps the start of what is written to it.
type prefixWriter struct{ kept []byte }

func (h *prefixWriter) Write(p []byte) (int, error) {
	h.kept = append(h.kept, p[:min(len(p), maxMessage-len(h.kept))]...)
	return len(p), nil
}

// firstWords cuts no word in two, since half a credential would not be found and hidden.
func firstWords(message string) string {
	const most = 200
	if len(message) <= most {
		return message
	}
	return message[:strings.LastIndexAny(message[:most], " \t\n")+1] + "…"
}

// run ends a program that is out of time, with all that it has started.
func run(timeout time.Duration, dir, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	var output, stderr prefixWriter
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = dir, &output, &stderr, time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	err := cmd.Run()
	switch message := bytes.TrimSpace(stderr.kept); {
	case err == nil:
		return string(output.kept), nil
	case ctx.Err() != nil:
		return "", fmt.Errorf("%s has not answered in %v", program, timeout)
	case len(message) > 0:
		return "", fmt.Errorf("%s: %w: %q", program, err, firstWords(string(message)))
	}
	return "", fmt.Errorf("%s: %w", program, err)
}
