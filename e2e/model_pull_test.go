package e2e

import (
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/testonnx"
	"github.com/hutch/hutch/internal/testpeer"
)

func TestAModelIsPulledOnceAndThenByItsDigest(t *testing.T) {
	t.Parallel()
	ocr, err := testpeer.OCRModels()
	must(t, err)
	hub := testpeer.NewHuggingFace(t, "secret", map[string][]byte{
		"sum/model.onnx": testonnx.Sum(13, "model.onnx_data"), "sum/model.onnx_data": testonnx.Floats(testonnx.Count, 1),
		"onnx/turn.onnx": []byte(readFile(t, ocr.Orientation)),
		"config.json":    []byte(`{"architectures": ["ViTForImageClassification"], "id2label": {"0": "upright", "1": "upside down"}}`),
		"chat-Q8_0.gguf": make([]byte, 2<<20),

		"preprocessor_config.json": []byte(`{"size": {"width": 192, "height": 48}, "image_mean": 0.5, "image_std": 0.5}`),
	})
	n := idleNode(t)
	n.withOCR()
	n.env = []string{"HF_ENDPOINT=" + hub.URL, "HF_TOKEN=secret"}
	pull := func(args ...string) listedModel {
		return decode[listedModel](n, append([]string{"model", "pull"}, args...)...)
	}

	sum := pull(testpeer.HubRepo)
	equal(t, "reference", sum.Name+" "+sum.Reference, "models acme/Models/sum/model.onnx@"+testpeer.HubCommit+"@"+sum.Digest)
	equal(t, "downloads", hub.Downloads(), "sum/model.onnx sum/model.onnx_data")
	turn := pull("turn", testpeer.HubRepo+":turn")
	equal(t, "class", n.ok("model", "run", "turn", "reading.jpg"), "upright")
	equal(t, "the same without a pin", pull("turn", testpeer.HubRepo+":turn"), turn)
	equal(t, "downloads", hub.Downloads(), "onnx/turn.onnx")

	wrong := "sha256:" + strings.Repeat("0", 64)
	n.fails(1, []string{"model", "pull", "turn", testpeer.HubRepo + "@" + wrong}, sum.Digest, "not the one that was asked for")
	equal(t, "the model that it was to replace", n.model("turn").Digest, turn.Digest)
	hub.Downloads()
	n.fails(1, []string{"model", "pull", testpeer.HubRepo + ":q8_0@" + wrong}, "not the one that was asked for")
	n.configure("infer: {memory: 1MiB}")
	n.fails(1, []string{"model", "pull", testpeer.HubRepo + ":q8_0"}, "it is 2.0MiB, and the node has 1.0MiB")
	n.configure("infer: {memory: 100KiB}")
	n.fails(1, []string{"model", "pull", testpeer.HubRepo}, "the node has 100.0KiB")
	equal(t, "downloads of what is refused", hub.Downloads(), "sum/model.onnx")
	n.configure("")

	writeFile(t, n.home+"/models/"+strings.Replace(sum.Digest, ":", "-", 1)+".weights", "damaged")
	equal(t, "a pull that repairs", pull(sum.Reference), sum)
	hub.Close()
	equal(t, "a pull without the network", pull(sum.Reference), sum)
	equal(t, "labels under another name", pull("again", turn.Reference).Labels, 2)
	equal(t, "its class", n.ok("model", "run", "again", "reading.jpg"), "upright")
}
