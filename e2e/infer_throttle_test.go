package e2e

import (
	"encoding/json"
	"fmt"
	"testing"
)

func TestTheGovernorDoesNotTimeAnInferenceCallOut(t *testing.T) {
	t.Parallel()
	n := stoppedNode(t, "")
	ocr := n.withOCR()
	models := fmt.Sprintf("models: {lines: {file: %q}, ocr: {file: %q, labels: %q, detector: lines}}\n",
		ocr.Detector, ocr.Recogniser, ocr.Keys)
	n.configure(models + "infer: {threads: 1}")
	n.orinNano()(inputRail+"curr1_input", "-1") // so that the estimate governs
	n.seed("base")
	n.start()
	n.awaitState(n.ok(sh("sleep 1000", "-d")...), "running") // the worker is governed while a task runs
	n.ok("power", "set", "--budget", "5.1W")
	read := []string{"model", "run", "ocr", "reading.jpg"}
	n.ok(read...) // the governor takes a sample or two to notice that the worker is busy
	timeout := decode[struct{ MS float64 }](n, read...).MS / 3
	n.configure(models + fmt.Sprintf("infer: {threads: 1, timeout: %.0fms}", timeout))

	// On a busy machine a call can lack the processor for other reasons than the governor, and that time counts.
	var last result
	for range 8 {
		var took struct{ MS float64 }
		last = n.run(append(read, "--json")...)
		if json.Unmarshal([]byte(last.stdout), &took) == nil && took.MS > 1.5*timeout {
			return
		}
	}
	t.Errorf("no call outlasted a timeout of %.0f ms: %+v", timeout, last)
}
