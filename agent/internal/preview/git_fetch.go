package preview

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/hutch/hutch/agent/internal/preview/internal/gitpack"
)

// Git sends commits first, then trees, then files, so the start of a pack is
// useful by itself. That is all that is read from a server without filters.
const (
	maxFetched  = 12 << 20 // for one preview, held in memory
	maxSnapshot = 4 << 20
	maxHistory  = 512 << 10
	maxWants    = 500

	historyDepth = 200
)

// fetchBases fetches what the push builds on. One id that the server lacks fails
// a whole request, so ids that may be missing are not asked for together with those that must be there.
func (g *gitPreview) fetchBases(ctx context.Context, server *upstream) {
	asked := map[gitpack.ID]bool{}
	fetch := func(ids []gitpack.ID, depth, limit int) {
		if len(ids) == 0 {
			return
		}
		slices.Sort(ids)
		ids = slices.Compact(ids)
		pack, err := server.fetch(ctx, ids[:min(len(ids), maxWants)], depth, limit)
		g.fetchErr = cmp.Or(g.fetchErr, err)
		_ = g.store.Add(inMemory(pack)) // an object that a cut pack lacks is reported when the preview needs it
	}
	fetchMissing := func(ids []gitpack.ID, depth int) {
		ids = slices.DeleteFunc(ids, func(id gitpack.ID) bool { return id == "" || asked[id] || g.store.Has(id) })
		for _, id := range ids {
			asked[id] = true
		}
		fetch(ids, depth, maxSnapshot)
	}
	gather := func(from func(update) []gitpack.ID) (ids []gitpack.ID) {
		for _, u := range g.updates() {
			ids = append(ids, from(u)...)
		}
		return ids
	}

	// What one round brings can show that more is missing.
	for range 2 {
		fetchMissing(gather(update.ends), 1)
		fetchMissing(gather(func(u update) []gitpack.ID { return compare(g.store, u).missingOld }), 0)
		_, bases := g.store.Unresolved()
		fetchMissing(bases, 0)
		fetchMissing(gather(func(u update) []gitpack.ID { return compare(g.store, u).missingNew }), 0)
	}
	fetch(gather(update.openHistory), historyDepth, maxHistory)
}

// upstream reads from a repository in version 2 of git's protocol, in which any
// object can be asked for by id.
type upstream struct {
	do         Doer
	write      Write
	repository string // escaped path
	budget     int    // bytes that may still be read

	connected  bool
	connectErr error
	features   []string // of the fetch command
	format     string   // the object-format capability, if any
}

// fetch returns up to limit bytes of a pack with the objects. With a depth they
// are commits, and come with that much history.
func (u *upstream) fetch(ctx context.Context, ids []gitpack.ID, depth, limit int) ([]byte, error) {
	if !u.connected {
		u.connected, u.connectErr = true, u.readCapabilities(ctx)
	}
	if u.connectErr != nil {
		return nil, u.connectErr
	}
	if u.budget <= 0 {
		return nil, errors.New("they are larger than 12 MiB")
	}
	request := pktLine("command=fetch")
	if u.format != "" {
		request += pktLine(u.format)
	}
	request += "0001" + pktLine("no-progress") + pktLine("ofs-delta")
	if depth > 0 && slices.Contains(u.features, "shallow") {
		request += pktLine("deepen " + strconv.Itoa(depth))
	}
	if slices.Contains(u.features, "filter") {
		request += pktLine("filter blob:none") // blobs that are asked for by id still come
	}
	for _, id := range ids {
		request += pktLine("want " + id)
	}
	reply, err := u.ask(ctx, "/git-upload-pack", "", request+pktLine("done")+"0000", min(limit, u.budget))
	u.budget -= len(reply)
	pack, packErr := packIn(reply)
	return pack, cmp.Or(err, packErr)
}

func (u *upstream) readCapabilities(ctx context.Context) error {
	reply, err := u.ask(ctx, "/info/refs", "service=git-upload-pack", "", 64<<10)
	if err != nil {
		return err
	}
	canFetch := false
	for line := range pktLines(reply) {
		capability := strings.TrimSpace(string(line))
		switch name, value, _ := strings.Cut(capability, "="); name {
		case "fetch":
			canFetch, u.features = true, strings.Fields(value)
		case "object-format":
			u.format = capability
		}
	}
	if !canFetch {
		return errors.New("it does not speak version 2 of git's protocol")
	}
	return nil
}

// ask returns the start of the reply to a GET or, given a body, to a POST.
func (u *upstream) ask(ctx context.Context, endpoint, query, body string, limit int) ([]byte, error) {
	path, err := url.PathUnescape(u.repository + endpoint)
	if err != nil {
		return nil, err
	}
	// Some forges speak the smart protocol only to a client named git.
	request := u.write.request(ctx, http.MethodGet, path, query, http.Header{"Git-Protocol": {"version=2"}, "User-Agent": {"git/2 (hutch)"}})
	request.URL.RawPath = u.repository + endpoint
	if body != "" {
		request.Method, request.Body, request.ContentLength = http.MethodPost, io.NopCloser(strings.NewReader(body)), int64(len(body))
		request.Header.Set("Content-Type", "application/x-git-upload-pack-request")
		request.Header.Set("Accept", "application/x-git-upload-pack-result")
	}
	response, err := u.do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answers %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	reply, _, err := readUpTo(response.Body, limit)
	return reply, err
}

func pktLine(line string) string { return fmt.Sprintf("%04x%s\n", len(line)+5, line) }

// pktLines yields the content of each packet, and what there is of a last one that is cut.
func pktLines(data []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for len(data) >= 4 {
			size, err := strconv.ParseUint(string(data[:4]), 16, 16)
			end := min(max(int(size), 4), len(data))
			if err != nil || end > 4 && !yield(data[4:end]) {
				return
			}
			data = data[end:]
		}
	}
}

// packIn gathers the pack from a reply's side band. It reuses the reply's memory.
func packIn(reply []byte) ([]byte, error) {
	const packBand, errorBand = 1, 3
	pack := reply[:0]
	for line := range pktLines(reply) {
		switch {
		case line[0] == packBand:
			pack = append(pack, line[1:]...)
		case line[0] == errorBand, bytes.HasPrefix(line, []byte("ERR ")):
			return pack, fmt.Errorf("it answers %q", bytes.Trim(line, "\x03\n"))
		}
	}
	return pack, nil
}
