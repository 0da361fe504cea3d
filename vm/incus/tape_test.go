package incus

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
)

// These tests run twice. On the emulated board they talk to a real incusd, and record
// it in testdata (make test-incus RECORD=1). Anywhere else, that recording answers them.
var (
	daemon = flag.String("daemon", "", "the socket of a real incusd")
	tapes  = flag.String("tapes", "testdata", "the folder of the recordings")
	assets = flag.String("assets", "../../lib/hutch/arm64", "the guest's files")
)

type exchange struct {
	Request string          `json:"request"`
	Body    json.RawMessage `json:"body,omitempty"`
	Status  int             `json:"status"`
	Reply   json.RawMessage `json:"reply"`
}

// tape stands between a driver and the daemon.
type tape struct {
	t      *testing.T
	dir    string // the driver's
	socket string

	mu        sync.Mutex
	exchanges []exchange
	files     string // this run's name for a recording's $FILES
	options   string // the last raw.qemu
	qemus     map[string]*exec.Cmd
}

func newTape(t *testing.T, dir string) *tape {
	tp := &tape{t: t, dir: dir, socket: dir + ".socket", qemus: map[string]*exec.Cmd{}}
	path, serve := filepath.Join(*tapes, strings.TrimPrefix(t.Name(), "Test")+".jsonl"), tp.replay
	if *daemon != "" {
		serve = tp.record
	} else {
		recorded, err := os.ReadFile(path)
		must(t, err)
		for line := range bytes.Lines(recorded) {
			tp.exchanges = append(tp.exchanges, exchange{})
			must(t, json.Unmarshal(line, &tp.exchanges[len(tp.exchanges)-1]))
		}
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tp.mu.Lock()
		defer tp.mu.Unlock()
		body, _ := io.ReadAll(r.Body)
		status, reply := serve(r, body)
		w.WriteHeader(status)
		_, _ = w.Write(reply)
	}))
	server.Listener.Close()
	var err error
	server.Listener, err = net.Listen("unix", tp.socket)
	must(t, err)
	server.Start()
	t.Cleanup(func() {
		server.Close()
		for name := range tp.qemus {
			tp.stopQEMU(name)
		}
		if *daemon != "" {
			tp.write(path)
		} else if len(tp.exchanges) > 0 && !t.Failed() {
			t.Errorf("the driver never asked for %s", tp.exchanges[0].Request)
		}
	})
	return tp
}

func (tp *tape) write(path string) {
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	encoder.SetEscapeHTML(false)
	for _, e := range tp.exchanges {
		must(tp.t, encoder.Encode(e))
	}
	must(tp.t, os.WriteFile(path, lines.Bytes(), 0o644))
}

var (
	filesName = regexp.MustCompile(`boot\d+-[0-9a-f]{16}`)
	// The image is a hard link where the file systems allow one, and else keeps its own path.
	imageRule = regexp.MustCompile(`/[\w/.+:-]+(\.erofs|/image) rk`)
)

// general takes out of a message what differs between runs.
func (tp *tape) general(message []byte) []byte {
	message = imageRule.ReplaceAllLiteral(message, []byte("$IMAGE rk"))
	if found := filesName.Find(message); found != nil {
		tp.files, message = string(found), filesName.ReplaceAllLiteral(message, []byte("$FILES"))
	}
	quoted, _ := json.Marshal(scriptlet)
	return bytes.ReplaceAll(bytes.ReplaceAll(message, []byte(tp.dir), []byte("$DIR")), quoted, fmt.Appendf(nil, `"$SCRIPTLET %.8x"`, sha256.Sum256(quoted)))
}

func (tp *tape) record(r *http.Request, body []byte) (int, []byte) {
	request, _ := http.NewRequest(r.Method, "http://incus"+r.URL.RequestURI(), bytes.NewReader(body))
	response, err := (&http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", *daemon)
	}}).RoundTrip(request)
	if err != nil {
		tp.t.Error(err)
		return http.StatusBadGateway, nil
	}
	defer response.Body.Close()
	reply, _ := io.ReadAll(response.Body)
	tp.exchanges = append(tp.exchanges, exchange{r.Method + " " + r.URL.RequestURI(), tp.general(body), response.StatusCode, tp.general(reply)})
	return response.StatusCode, reply
}

// replay holds the driver to the very requests that the real daemon answered. Where that
// ran a VM, an emulated one is run with the same raw.qemu; it does not restore a state.
func (tp *tape) replay(r *http.Request, body []byte) (int, []byte) {
	var next exchange
	if len(tp.exchanges) > 0 {
		next, tp.exchanges = tp.exchanges[0], tp.exchanges[1:]
	}
	if request := r.Method + " " + r.URL.RequestURI(); request != next.Request || !bytes.Equal(tp.general(body), next.Body) {
		tp.t.Errorf("the driver asked\n%s %s\nand the recording has\n%s %s\n(run make test-incus RECORD=1)", request, tp.general(body), next.Request, next.Body)
		return http.StatusInternalServerError, nil
	}
	var asked struct {
		Action, Restore string
		Config          map[string]string
	}
	_ = json.Unmarshal(body, &asked) // most have no body
	reply := strings.NewReplacer("$DIR", tp.dir, "$FILES", tp.files).Replace(string(next.Reply))
	name, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/1.0/instances/"), "/")
	switch {
	case asked.Config["raw.qemu"] != "":
		tp.options = asked.Config["raw.qemu"]
	case asked.Action == "start" || asked.Restore != "":
		const qemu = "exec qemu-system-aarch64 -M virt -cpu cortex-a72 -m 256 -nodefaults -display none -serial chardev:console "
		tp.qemus[name] = exec.Command("sh", "-c", qemu+tp.options)
		if err := tp.qemus[name].Start(); err != nil {
			tp.t.Error(err)
		}
	case asked.Action == "stop":
		tp.stopQEMU(name)
	case tp.qemus[name] != nil:
		reply = regexp.MustCompile(`"pid":\d+`).ReplaceAllString(reply, fmt.Sprint(`"pid":`, tp.qemus[name].Process.Pid))
	}
	return next.Status, []byte(reply)
}

func (tp *tape) stopQEMU(name string) {
	if qemu := tp.qemus[name]; qemu != nil && qemu.Process != nil {
		_ = qemu.Process.Kill()
		_ = qemu.Wait()
	}
	delete(tp.qemus, name)
}
