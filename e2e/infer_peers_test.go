//go:build peers

package e2e

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"testing"

	"github.com/hutch/hutch/accel/tensor"
)

// directCall prints the digest of a model's output, through Microsoft's own binding for Node.
const directCall = `
const [binding, model, input] = [require(process.argv[1]), process.argv[2], process.argv[3]];
binding.initOrtOnce(3, class { constructor(type, data, dims) { Object.assign(this, {type, data, dims}) } }, true);
const session = new binding.InferenceSession();
session.loadModel(model, {intraOpNumThreads: 1});
const data = new Float32Array(new Uint8Array(require("fs").readFileSync(input)).buffer);
const [output] = Object.values(session.run({x: {type: "float32", dims: [1, 3, 48, 320], location: "cpu", data}}, {"softmax_11.tmp_0": null}, {}));
console.log(require("crypto").createHash("sha256").update(output.data).digest("hex") + "  -");
`

func TestPeerOutputsThroughAVMEqualThoseOfTheRuntime(t *testing.T) {
	t.Parallel()
	n := newNode(t, "infer: {threads: 1}")
	ocr := n.withOCR()
	n.ok("model", "add", "ocr", ocr.Recogniser)
	values := make([]float32, 3*48*320)
	for i := range values {
		values[i] = rand.Float32()*2 - 1
	}
	input := string(tensor.FromFloats(values).Data)
	version := regexp.MustCompile(`(?m)^version=(.*)`).FindStringSubmatch(readFile(t, "../scripts/onnx.sh"))[1]
	binding, err := filepath.Abs(filepath.Join("../.cache/onnx", version, runtime.GOARCH, "onnxruntime_binding.node"))
	must(t, err)
	direct := exec.Command("node", "-e", directCall, binding, ocr.Recogniser, filepath.Join(n.dir, n.file("input", input)))
	direct.Env = append(direct.Environ(), "ORT_DISABLE_TELEMETRY=1")
	want := capture(direct)
	if want.code != 0 {
		t.Fatalf("%+v", want)
	}

	head := fmt.Sprintf(`{"parameters":{"binary_data_output":true},
		"inputs":[{"name":"x","datatype":"FP32","shape":[1,3,48,320],"parameters":{"binary_data_size":%d}}]}`, len(input))
	got := n.ok(sh(fmt.Sprintf(`curl -sf infer.hutch/v2/models/ocr/infer -H 'Inference-Header-Content-Length: %d' --data-binary @request |
		tail -c %d | sha256sum`, len(head), 40*6625*4), "--infer", "ocr", "--in", n.file("request", head+input))...)
	equal(t, "digest of the output", got+"\n", want.stdout)
}
