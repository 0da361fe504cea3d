//go:build peers

package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

const narrowWidth, phoneWidth, deskWidth, screenHeight = 320, 375, 1200, 740

// browserPrograms has the names that each browser goes by.
var browserPrograms = map[string][]string{"chromium": {"chromium"}, "firefox": {"firefox-esr", "firefox"}}

// eachBrowser runs a test as the parallel subtests chromium and firefox.
func eachBrowser(t *testing.T, test func(*testing.T)) {
	t.Parallel()
	for kind := range browserPrograms {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

// browser is headless, has a profile of its own, and can resolve no name. Puppeteer drives it, in testdata/browser.cjs.
type browser struct {
	t        *testing.T
	kind     string
	driver   *exec.Cmd
	commands io.Writer
	replies  *json.Decoder
}

// newBrowser starts the browser that the subtest of eachBrowser is named after. It fails the test if a script throws or the content policy is broken.
func newBrowser(t *testing.T) *browser {
	t.Helper()
	b := &browser{t: t, kind: path.Base(t.Name())}
	home, err := os.MkdirTemp("", b.kind) // not t.TempDir: its helpers may still be writing when it has ended
	must(t, err)
	modules, err := filepath.Abs("../.cache/browser/node_modules")
	must(t, err)
	var complaints bytes.Buffer
	b.driver = exec.Command("node", "testdata/browser.cjs", b.kind, b.program(), filepath.Join(home, "profile"))
	b.driver.Stderr, b.driver.Env = &complaints, []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + home, "NODE_PATH=" + modules, "MOZ_CRASHREPORTER_DISABLE=1",
		"DBUS_SESSION_BUS_ADDRESS=disabled:", "DBUS_SYSTEM_BUS_ADDRESS=disabled:",
	}
	commands, err := b.driver.StdinPipe()
	must(t, err)
	replies, err := b.driver.StdoutPipe()
	must(t, err)
	b.commands, b.replies = commands, json.NewDecoder(replies)
	must(t, b.driver.Start())
	t.Cleanup(func() {
		if faults, err := b.try("faults"); faults != "" || err != nil {
			t.Errorf("the browser reports: %s (%v)", faults, err)
		}
		commands.Close()
		defer b.deadline().Stop()
		if err := b.driver.Wait(); err != nil {
			t.Errorf("the browser's driver (make packages-browser installs it): %v\n%s", err, &complaints)
		}
		os.RemoveAll(home)
	})
	b.do("resize", phoneWidth, screenHeight)
	return b
}

func (b *browser) program() string {
	b.t.Helper()
	for _, name := range browserPrograms[b.kind] {
		if found, err := exec.LookPath(name); err == nil {
			return found
		}
	}
	b.t.Fatalf("there is no browser %s (use eachBrowser, and run make packages-browser)", b.kind)
	return ""
}

// deadline ends a driver that hangs. At SIGINT, Puppeteer takes the browser with it.
func (b *browser) deadline() *time.Timer {
	return time.AfterFunc(patience, func() { _ = b.driver.Process.Signal(syscall.SIGINT) })
}

var errDriverEnded = errors.New("the browser's driver has ended")

// try runs one of the driver's commands.
func (b *browser) try(command ...any) (string, error) {
	defer b.deadline().Stop()
	var reply struct{ Value, Error string }
	if json.NewEncoder(b.commands).Encode(command) != nil || b.replies.Decode(&reply) != nil {
		return "", errDriverEnded
	}
	if reply.Error != "" {
		return "", errors.New(reply.Error)
	}
	return reply.Value, nil
}

func (b *browser) do(command ...any) {
	b.t.Helper()
	_, err := b.try(command...)
	must(b.t, err)
}

// eval returns what an expression, or its promise, comes to. While a page loads that is an error's text.
func (b *browser) eval(format string, args ...any) string {
	b.t.Helper()
	value, err := b.try("eval", fmt.Sprintf(format, args...))
	if errors.Is(err, errDriverEnded) {
		b.t.Fatal(err)
	} else if err != nil {
		return "error: " + err.Error()
	}
	return value
}

func (b *browser) open(url string) {
	b.t.Helper()
	b.do("open", url)
}

// keys types a text. A line feed is Enter.
func (b *browser) keys(text string) {
	b.t.Helper()
	b.do("keys", text)
}

func (b *browser) text() string { return b.eval("document.body.innerText") }

// awaitPage returns once the page's text is as wanted.
func (b *browser) awaitPage(what string, wanted func(page string) bool) {
	b.t.Helper()
	deadline := time.Now().Add(patience)
	if end, ok := b.t.Deadline(); ok && end.Before(deadline) {
		deadline = end.Add(-5 * time.Second) // in time to say what the page shows
	}
	for ; ; time.Sleep(100 * time.Millisecond) {
		page := b.text()
		if !strings.HasPrefix(page, "error: ") && wanted(page) {
			return
		}
		if time.Now().After(deadline) {
			b.t.Fatalf("gave up waiting for %s in:\n%s", what, page)
		}
	}
}

// await returns once the page shows all the texts.
func (b *browser) await(texts ...string) {
	b.t.Helper()
	b.awaitPage(fmt.Sprintf("%q", texts), func(page string) bool {
		return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(page, text) })
	})
}

// awaitGone returns once the page shows none of the texts.
func (b *browser) awaitGone(texts ...string) {
	b.t.Helper()
	b.awaitPage(fmt.Sprintf("the end of %q", texts), func(page string) bool {
		return !slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(page, text) })
	})
}

// lacks checks that the page shows none of the texts now.
func (b *browser) lacks(texts ...string) {
	b.t.Helper()
	b.awaitPage("a page", func(page string) bool {
		for _, text := range texts {
			if strings.Contains(page, text) {
				b.t.Errorf("there is %q in:\n%s", text, page)
			}
		}
		return true
	})
}

// press waits for the first usable link or button with a text, and works it from the keyboard.
func (b *browser) press(text string) {
	b.t.Helper()
	b.awaitPage("a link or button "+text, func(string) bool {
		return b.eval(`[...(document.querySelector("dialog") ?? document).querySelectorAll("a, button, summary")]
			.filter((e) => e.checkVisibility() && !e.ariaDisabled && e.innerText.includes(%q)).slice(0, 1)
			.some((e) => (e.focus(), e === document.activeElement))`, text) == "true"
	})
	b.keys("\n")
}

// fetch returns what the link with a text would download.
func (b *browser) fetch(text string) string {
	return b.eval(`fetch([...document.querySelectorAll("a[download]")].find((a) => a.textContent.includes(%q)).href).then((r) => r.text())`, text)
}

// look checks that the page fits a phone, also a narrow one. With HUTCH_SCREENSHOTS set to a folder, it is saved there in each width.
func (b *browser) look(name string) {
	b.t.Helper()
	dir, widths := os.Getenv("HUTCH_SCREENSHOTS"), []int{narrowWidth, phoneWidth}
	if dir != "" {
		must(b.t, os.MkdirAll(dir, 0o755))
		widths = slices.Insert(widths, 0, deskWidth)
	}
	for _, width := range widths {
		b.do("resize", width, screenHeight)
		equal(b.t, "the width of "+name, b.eval("document.documentElement.scrollWidth"), fmt.Sprint(width))
		if dir != "" {
			b.save(filepath.Join(dir, fmt.Sprintf("%s-%s-%d", name, b.kind, width)), width)
		}
	}
}

// save takes a screenshot, in a window that is as tall as the page.
func (b *browser) save(file string, width int) {
	b.t.Helper()
	const tallest = 4000
	height, err := strconv.Atoi(b.eval("document.documentElement.scrollHeight"))
	must(b.t, err)
	b.do("resize", width, min(height, tallest))
	b.do("screenshot", file+".png")
	if b.kind == "chromium" && width == phoneWidth { // Puppeteer cannot change Firefox's scheme
		b.do("scheme", "dark")
		b.do("screenshot", file+"-dark.png")
		b.do("scheme", "light")
	}
	b.do("resize", width, screenHeight)
}
