// Package preview shows a person what a write would do, without doing it.
package preview

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"

	"github.com/hutch/hutch/internal/text"
)

const (
	maxText      = 64 << 10
	maxDiffLines = 100_000 // of both sides together; each costs memory however short it is
	// maxWait bounds all the requests of one preview together.
	maxWait = 30 * time.Second
)

// Write is a request that waits for approval. No function here changes it or
// moves its Body, which may be nil.
type Write struct {
	Method string
	URL    *url.URL
	Header http.Header
	Body   *io.SectionReader
}

// Doer sends a request to the write's own origin, with the write's secret, and
// follows no redirect.
type Doer func(*http.Request) (*http.Response, error)

// Preview describes a write.
type Preview struct {
	// Text is at most 64 KiB and says what it leaves out. It may hold control characters.
	Text string `json:"text"`
	// Effect is a hash of what would change, or "" where there is nothing to compare on approval.
	Effect string `json:"effect"`
}

// body returns a reader of its own at the start of the body.
func (w Write) body() *io.SectionReader {
	if w.Body == nil {
		return inMemory(nil)
	}
	return io.NewSectionReader(w.Body, 0, w.Body.Size())
}

// dryRunRequest is w's method, path and body under another query and other headers.
func (w Write) dryRunRequest(ctx context.Context, query string, header http.Header) *http.Request {
	request := w.request(ctx, w.Method, w.URL.Path, query, header)
	request.URL.RawPath = w.URL.RawPath
	if body := w.body(); body.Size() > 0 {
		request.Body, request.ContentLength = io.NopCloser(body), body.Size()
	}
	return request
}

// request makes a request without a body to w's origin.
func (w Write) request(ctx context.Context, method, path, query string, header http.Header) *http.Request {
	target := &url.URL{Scheme: w.URL.Scheme, Host: w.URL.Host, Path: path, RawQuery: query}
	return (&http.Request{Method: method, URL: target, Host: target.Host, Header: header, Body: http.NoBody}).WithContext(ctx)
}

// readUpTo returns at most limit bytes, and whether there were more.
func readUpTo(r io.Reader, limit int) (data []byte, cut bool, err error) {
	data, err = io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if len(data) > limit {
		return data[:limit], true, err
	}
	return data, false, err
}

// page collects a preview's text, and counts what does not fit.
type page struct {
	text    strings.Builder
	leftOut int
}

func (p *page) add(s string) {
	const room = maxText - 128 // less the closing notice
	s = strings.ToValidUTF8(s, "\uFFFD")
	if p.leftOut > 0 {
		p.leftOut += len(s)
		return
	}
	free := room - p.text.Len()
	p.leftOut = max(0, len(s)-free)
	p.text.WriteString(text.Clip(s, free))
}

func (p *page) linef(format string, args ...any) { p.add(fmt.Sprintf(format, args...) + "\n") }

// quote adds untrusted text, indented so that it cannot pass for the preview's own.
func (p *page) quote(s string) { p.add(text.Indent(s, "    ")) }

func (p *page) preview(effect string) Preview {
	shown := p.text.String()
	if p.leftOut > 0 {
		shown += fmt.Sprintf("\n[cut: %d more bytes of this preview are not shown]\n", p.leftOut)
	}
	return Preview{Text: shown, Effect: effect}
}

// brief shortens and escapes untrusted text, so that it fits within one line of the preview.
func brief(s string) string { return text.Line(text.Clip(s, 1024)) }

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// unified returns a unified diff, or "" if nothing differs.
func unified(oldLabel, newLabel, before, after string) string {
	if strings.Count(before, "\n")+strings.Count(after, "\n") > maxDiffLines {
		return fmt.Sprintf("[not shown: %s and %s have more than %d lines to compare]\n", oldLabel, newLabel, maxDiffLines)
	}
	diff, err := udiff.ToUnified(oldLabel, newLabel, before, udiff.Lines(before, after), udiff.DefaultContextLines)
	if err != nil {
		return "[not shown: the versions could not be compared]\n"
	}
	return diff
}
