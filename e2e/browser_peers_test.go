//go:build peers

package e2e

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

const narrowWidth, phoneWidth, deskWidth, screenHeight = 320, 375, 1200, 740

// eachBrowser runs a test as the parallel subtests chromium and firefox.
func eachBrowser(t *testing.T, test func(*testing.T)) {
	drivers.keepFor(t)
	t.Parallel()
	for kind := range browserPrograms {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

// browser is a page with cookies and storage of its own.
type browser struct {
	*driver
	t *testing.T
}

// newBrowser opens a page in the browser that the subtest of eachBrowser is named after.
func newBrowser(t *testing.T) *browser {
	t.Helper()
	d, err := drivers.take(path.Base(t.Name()))
	must(t, err)
	b := &browser{driver: d, t: t}
	t.Cleanup(func() {
		b.closePage()
		if !t.Failed() {
			drivers.giveBack(d)
		} else if err := d.stop(); err != nil {
			t.Error(err)
		}
	})
	b.do("begin", phoneWidth, screenHeight)
	return b
}

// closePage fails the test if a script has thrown or the content policy was broken.
func (b *browser) closePage() {
	if faults, err := b.try("end"); faults != "" || err != nil {
		b.t.Errorf("the browser reports: %s (%v)", faults, err)
	}
}

// asAnother does something in a page that shares nothing with the present one.
func (b *browser) asAnother(do func()) {
	b.do("begin", phoneWidth, screenHeight)
	do()
	b.closePage()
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

// press waits for the first link or button with a text that a keyboard can reach, and clicks it.
// That is one step, since the page may be drawn anew between two, with a button that is not yet armed.
func (b *browser) press(text string) {
	b.t.Helper()
	b.awaitPage("a link or button "+text, func(string) bool {
		return b.eval(`[...(document.querySelector("dialog") ?? document).querySelectorAll("a, button, summary")]
			.filter((e) => e.checkVisibility() && !e.ariaDisabled && e.innerText.includes(%q)).slice(0, 1)
			.some((e) => (e.focus(), e === document.activeElement) && (e.click(), true))`, text) == "true"
	})
}

// awaitValue returns once an expression comes to a text.
func (b *browser) awaitValue(expression, want string) {
	b.t.Helper()
	got := want
	defer func() { equal(b.t, expression, got, want) }() // to say what it came to, if the wait gives up
	b.awaitPage("a value", func(string) bool {
		got = b.eval("%s", expression)
		return got == want
	})
}

// intercept has a function of the script answer the page's next request for an address that starts so. It gets a function that makes the request.
func (b *browser) intercept(address, answer string) {
	b.t.Helper()
	equal(b.t, "intercepting "+address, b.eval(`((real) => ((window.fetch = (url, options) => {
		if (!url.startsWith(%q)) return real(url, options);
		window.fetch = real;
		return (%s)(() => real(url, options));
	}), "set"))(fetch)`, address, answer), "set")
}

// lostAnswer is for intercept: the request takes effect, and the page never hears.
const lostAnswer = `(request) => request().then(() => new Promise(() => {}))`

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
