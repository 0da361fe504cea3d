package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/testpeer"
)

const meterReading = "Soil moisture 41%"

// withOCR has the node's commands find reading.jpg, and returns the pretrained models.
func (n *node) withOCR() testpeer.OCR {
	n.t.Helper()
	ocr, err := testpeer.OCRModels()
	must(n.t, err)
	picture, err := testpeer.Picture(meterReading)
	must(n.t, err)
	n.file("reading.jpg", string(picture))
	return ocr
}

// inferenceWorkers counts the node's children that are hutch-infer.
func (n *node) inferenceWorkers() (count int) {
	processes, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range processes {
		stat, _ := os.ReadFile(path)
		if fields := strings.Fields(string(stat)); len(fields) > 3 && fields[1] == "(hutch-infer)" && fields[3] == fmt.Sprint(n.cmd.Process.Pid) {
			count++
		}
	}
	return count
}

func TestATaskUsesOnlyTheModelsThatItIsGranted(t *testing.T) {
	t.Parallel()
	n := newNode(t, "")
	ocr := n.withOCR()
	declared := fmt.Sprintf("models:\n  turn: {file: %q, size: 192x48, mean: 0.5, std: [0.5, 0.5, 0.5]}\n", ocr.Orientation)
	n.configure(declared + "infer: {idle: 1h, threads: 1}")
	type model struct{ Name, Digest, Provider, Source string }
	added := decode[model](n, "model", "add", "ocr", ocr.Recogniser, "--labels", ocr.Keys)
	equal(t, "provider", added.Provider, "cpu")
	n.fails(1, []string{"model", "add", "ocr", "reading.jpg"}, "damaged")
	n.fails(1, []string{"model", "add", "wrong", ocr.Orientation, "--labels", ocr.Keys}, "2 classes, and 6623 labels")
	n.fails(1, []string{"model", "rm", "turn"}, "hutch.yaml")
	n.fails(1, []string{"model", "run", "orc", "reading.jpg"}, "did you mean ocr?")
	equal(t, "models", len(decode[[]model](n, "model", "ls")), 2)
	equal(t, "workers before any call", n.inferenceWorkers(), 0)

	id := n.ok(sh(`hutch-guest infer ocr reading.jpg
		curl -s infer.hutch/v2/models/`+added.Digest+`/infer --data-binary @reading.jpg
		hutch-guest infer turn reading.jpg || curl -s -w '%{http_code}' infer.hutch/v2/models/turn`, "-d", "--infer", "ocr", "--in", "reading.jpg")...)
	contains(t, n.finalLog(id), meterReading+"\n", `{"text":"`+meterReading, `add "infer: turn" to grants`, "}\n403")
	var verdicts []string
	for _, r := range n.audit("infer") {
		verdicts = append(verdicts, fmt.Sprint(r.Verdict, " ", r.URL, " ", r.Status))
	}
	equal(t, "audit", strings.Join(verdicts, ", "), "read ocr 200, read ocr 200, deny turn 403, deny turn 403")
	contains(t, n.ok("audit", "--task", id, "--json"), added.Digest, "ms of processor time")
	used := decode[struct {
		Calls   int     `json:"infer_calls"`
		Seconds float64 `json:"infer_cpu_seconds"`
	}](n, "show", id)
	equal(t, "it was metered", used.Calls == 2 && used.Seconds > 0, true)
	equal(t, "workers after the calls", n.inferenceWorkers(), 1)

	n.configure(declared + "infer: {idle: 1s, threads: 1}")
	equal(t, "class", n.ok("model", "run", "turn", "reading.jpg"), "0")
	n.ok(sh("curl -fs infer.hutch/v2/models/turn", "--infer", "turn")...) // tasks have another worker than a person
	eventually(t, "the idle workers have ended", func() bool { return n.inferenceWorkers() == 0 })
	existing(t, n.home+"/models/*")
	n.ok("model", "rm", "ocr")
	left, err := os.ReadDir(n.home + "/models")
	must(t, err)
	equal(t, "files left", len(left), 0)
}

func TestAVaccelSessionOutlastsParkingAndRewinding(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	n := newNode(t, "")
	ocr := n.withOCR()
	n.configure(s.hosts + fmt.Sprintf("approvals: {hold: 1s}\ninfer: {threads: 1}\nmodels: {ocr: {file: %q, labels: %q}}", ocr.Recogniser, ocr.Keys))
	// One process holds one session throughout: its second picture comes from a pipe.
	id := n.ok(sh(`mkfifo later; hutch-guest infer ocr reading.jpg later & exec 3>later
		hutch-guest checkpoint held
		curl -s -d x https://shop.test/report
		cat reading.jpg >&3; exec 3>&-; wait $!`, "-d", "--infer", "ocr", "--write", "https://shop.test/**", "--in", "reading.jpg")...)
	n.awaitState(id, "parked")
	n.stop()
	n.start()
	n.ok("approve", n.awaitProposal(id, "pending").ID)
	contains(t, n.finalLog(id), "POST /report #1\n"+meterReading)

	n.ok("rewind", id, "held")
	contains(t, n.finalLog(id), "restored\nPOST /report #1\n"+meterReading)
	equal(t, "calls", len(n.audit("infer")), 3)
}

func TestTheLocalLanguageModelExample(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var chat struct {
			Model    string
			Messages []struct{ Content string }
		}
		if json.NewDecoder(r.Body).Decode(&chat) != nil || r.URL.Path != "/v1/chat/completions" || len(chat.Messages) != 2 {
			http.Error(w, "not a chat", http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		for _, words := range []string{chat.Model, " read: ", chat.Messages[1].Content[:20]} {
			fmt.Fprintf(w, "data: {\"choices\":[{\"delta\":{\"content\":%q}}]}\n\n", words)
		}
		fmt.Fprint(w, "data: {\"choices\":[{\"delta\":{},\"finish_reason\":\"stop\"}]}\n\ndata: [DONE]\n\n")
	}))
	defer server.Close()
	n := newNode(t, "")
	n.ok("host", "add", "llm.lan", server.Listener.Addr().String())
	example, err := filepath.Abs("../examples/local-llm/task.yaml")
	must(t, err)
	equal(t, "answer", n.ok("run", example), "llama3.2 read: 06:30 watered bed 12")
	equal(t, "proposals", len(n.proposals()), 0)
}
