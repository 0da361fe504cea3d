package gate

import (
	"bufio"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/hutch/hutch/agent/internal/secret"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
)

func pack[W io.WriteCloser](packer func(io.Writer) W, content string) string {
	var packed bytes.Buffer
	w := packer(&packed)
	must(io.WriteString(w, content))
	check(w.Close())
	return packed.String()
}

func gzipped(content string) string { return pack(gzip.NewWriter, content) }

// noise is text that packs to about half its size.
func noise(size int) string {
	random, text := rand.New(rand.NewPCG(1, 2)), make([]byte, size)
	for i := range text {
		text[i] = 'a' + byte(random.IntN(16))
	}
	return string(text)
}

type encodedFile struct{ encoding, bytes string }

// withSecret starts a task that may read and write a.test, where it has a secret.
func (n *node) withSecret(handler http.HandlerFunc, options ...func(*httptest.Server)) *guest {
	n.https("a.test", handler, options...)
	n.bind(api.Binding{Host: "a.test"})
	const read, write = "read: https://a.test/** + secret: TOKEN", "write: https://a.test/** + secret: TOKEN"
	n.configure(policy(read, write+" + approvers: 0"))
	return n.run(read, write)
}

func serveFiles(files map[string]encodedFile) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		file := files[r.URL.Path[1:]]
		w.Header().Set("Content-Encoding", file.encoding)
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(file.bytes))
	}
}

// logOf is all that the log says of a URL.
func (n *node) logOf(url string) (text string) {
	check(audit.Read(n.export(), func(audit.Seal) error { return nil }, func(r audit.Record, leaf []byte) error {
		if r.URL == url {
			text += string(leaf) + "\n"
		}
		return nil
	}))
	return text
}

func TestAReplyWithoutASecretArrivesByteForByte(t *testing.T) {
	bare := func(w io.Writer) *flate.Writer { return must(flate.NewWriter(w, flate.BestSpeed)) }
	files := map[string]encodedFile{
		"small": {"gzip", gzipped("archive")}, "large": {"x-gzip", gzipped(noise(3 * lookAheadSize))},
		"parts": {"identity, GZIP", gzipped("one") + gzipped("") + gzipped("two") + "\x00\x00\x00"},
		"near":  {"gzip", gzipped(strings.Repeat(marker[:1], 1<<17) + marker[:5])},
		"zlib":  {"deflate", pack(zlib.NewWriter, "archive")}, "bare": {"deflate", pack(bare, "archive")},
		"none": {"none", "plain"}, "mislabelled": {"gzip", "plain"}, "empty": {"gzip", ""},
	}
	eachProtocol(t, func(t *testing.T, protocol func(*httptest.Server)) {
		n := newNode(t)
		g := n.withSecret(serveFiles(files), protocol)
		for name, file := range files {
			for _, method := range []string{"GET", "POST"} {
				reply := g.do(method+" https://a.test/"+name, "").is(200)
				equal(t, method+" "+name+" is unchanged", reply.body == file.bytes, true)
				equal(t, "its encoding", reply.header.Get("Content-Encoding"), file.encoding)
			}
			equal(t, name+" is said to be blanked", strings.Contains(n.logOf("https://a.test/"+name), "blanked"), false)
		}
		equal(t, "a range", g.do("GET https://a.test/none", "", "Range: bytes=1-2").is(206).body, "la")
		equal(t, "a range that is all", g.do("GET https://a.test/small", "", "Range: bytes=0-").is(206).body, files["small"].bytes)
	})
}

func TestAReplyThatCannotBeSearchedFailsWithItsReason(t *testing.T) {
	n := newNode(t)
	whole := gzipped(noise(1000))
	g := n.withSecret(serveFiles(map[string]encodedFile{
		"range": {"gzip", whole}, "brotli": {"br", "packed"}, "twice": {"gzip, gzip", gzipped(whole)}, "short": {"gzip", whole[:100]},
	}))
	reasons := map[string]string{"range": "without Range", "brotli": "encoded as", "twice": "encoded as", "short": "unexpected EOF"}
	for name, reason := range reasons {
		url, header := "https://a.test/"+name, "Accept: */*"
		if name == "range" {
			header = "Range: bytes=20-99"
		}
		g.do("GET "+url, "", header).is(502, reason)
		contains(t, n.logOf(url), `"status":502`, reason)

		url += "?write"
		refusal := g.do("POST "+url, "", header).is(409, "the write was done", reason)
		equal(t, "its proposal", string(must(n.Proposals.Get(refusal.own.Proposal)).State), "sent")
		contains(t, n.logOf(url), reason)
	}
}

func TestTheLogSaysWhatWasBlankedOrCutOff(t *testing.T) {
	n := newNode(t)
	late := gzipped(noise(4*lookAheadSize) + marker + noise(100))
	files := serveFiles(map[string]encodedFile{
		"plain": {"none", marker}, "packed": {"gzip", gzipped("a") + gzipped(strings.Repeat(marker, 9))}, "late": {"gzip", late},
	})
	g := n.withSecret(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/head" {
			w.Header().Set("X-Echo", marker)
		}
		files(w, r)
	})
	for _, method := range []string{"GET", "POST"} {
		for name, want := range map[string]string{"head": "", "plain": blanked, "packed": "a" + strings.Repeat(blanked, 9)} {
			url := "https://a.test/" + name + "?" + method
			equal(t, url, g.do(method+" "+url, "").is(200).body, want)
			equal(t, "records of blanking for "+url, strings.Count(n.logOf(url), `"blanked":true`), 1)
		}
		url := "https://a.test/late?" + method
		reply := g.do(method+" "+url, "")
		content, _ := io.ReadAll(must(gzip.NewReader(strings.NewReader(reply.body))))
		if reply.cut == nil || bytes.Contains(content, []byte(marker[:1])) {
			t.Errorf("%s: got %d bytes that end in %q, %v", url, len(content), content[len(content)-200:], reply.cut)
		}
		contains(t, n.logOf(url), "was cut off", "holds a secret")
	}
}

func TestNoPartOfAPackedSecretIsCleared(t *testing.T) {
	var blanker secret.Blanker
	blanker.Add(&secret.Credential{Secret: api.Secret{Value: marker}})
	for cut := range len(marker) {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		for _, piece := range []string{"first,", "second," + marker[:cut], marker[cut:]} {
			must(io.WriteString(w, piece))
			check(w.Flush())
		}
		cleared, err := io.ReadAll(newPackedBody("gzip", iotest.OneByteReader(&packed), blanker))
		content, _ := io.ReadAll(must(gzip.NewReader(bytes.NewReader(cleared))))
		equal(t, "error", err, errHoldsSecret)
		equal(t, "content", strings.TrimSuffix(string(content), "second,"), "first,")
	}
	named := pack(func(w io.Writer) *gzip.Writer {
		packer := gzip.NewWriter(w)
		packer.Name = marker
		return packer
	}, "content")
	cleared, err := io.ReadAll(newPackedBody("gzip", strings.NewReader(named), blanker))
	equal(t, "a secret as the file's name", len(cleared) == 0 && err != nil, true)
}

func TestACompressedStreamFlows(t *testing.T) {
	n := newNode(t)
	events := make(chan string, 1)
	g := n.withSecret(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		w.Header().Set("Content-Type", r.Header.Get("Accept"))
		packer := gzip.NewWriter(w)
		for event := <-events; event != ""; event = <-events {
			_, _ = io.WriteString(packer, event)
			_ = packer.Flush()
			flush(w, "")
		}
		_ = packer.Close()
	})
	t.Cleanup(func() { close(events) })
	for _, stream := range [][2]string{{"GET", "text/event-stream"}, {"POST", "text/event-stream"}, {"GET", "application/json"}} {
		events <- "data: 1\n"
		reply := g.start(stream[0]+" https://a.test/", "", "Accept: "+stream[1], "Accept-Encoding: gzip").head()
		body := bufio.NewReader(must(gzip.NewReader(reply.Body)))
		equal(t, "first", lineFrom(body), "data: 1\n")
		events <- "data: 2\n"
		equal(t, "second", lineFrom(body), "data: 2\n")
		events <- ""
		equal(t, "end", lineFrom(body), "")
		reply.Body.Close()
	}
}

func TestGzipIsAskedForOnlyIfTheClientTakesIt(t *testing.T) {
	for offer, want := range map[string]bool{"gzip": true, "br, GZIP;q=0.5": true, "gzip;q=0": false, "gzip; q=0.0, br": false, "": false} {
		equal(t, offer, acceptsGzip(http.Header{"Accept-Encoding": {offer}}), want)
	}
}
