package e2e

import (
	"bytes"
	"fmt"
	"image"
	"image/jpeg"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/testpeer"
)

func TestADetectorWorksHoweverItArrives(t *testing.T) {
	t.Parallel()
	f, n := newFleet(t), newNode(t, "")
	var frame bytes.Buffer
	must(t, jpeg.Encode(&frame, image.NewRGBA(image.Rect(0, 0, 640, 320)), nil))
	tables, scan := bytes.Index(frame.Bytes(), []byte("\xff\xc4")), bytes.Index(frame.Bytes(), []byte("\xff\xda"))
	n.file("frame.jpg", frame.String()[:tables]+frame.String()[scan:]) // as a webcam sends it
	file := n.dir + "/" + n.file("yolo.onnx", string(testpeer.Detector()))
	n.configure(fmt.Sprintf("infer: {threads: 1}\nmodels: {listed: {file: %q, layout: YOLOv8, score: 0.95}}", file))
	contains(t, n.ok("model", "add", "added", file), "layout yolov8, score 0.25, overlap 0.7, size 64x64, fit letterbox", "2 labels from its file")
	n.fails(1, []string{"model", "add", "wrong", file, "--layout", "yolov5"}, "does not fit the layout yolov5")
	equal(t, "boxes", n.ok("model", "run", "added", "frame.jpg"), testpeer.DetectorText)

	f.enrol(n, "pi", "--allow", "push")
	f.everywhere("push", "model", "pushed", file, "--score", "0.5", "--labels", f.file("config.json", `{"id2label": {"0": "cat", "1": "dog"}}`))
	f.file("hub-model/model.onnx", string(testpeer.Detector()))
	f.file("hub-model/preprocessor_config.json", `{"size": 64}`)
	f.ok("fleet", "deploy", f.file("all.yaml", "{name: all, select: {}, models: {deployed: {file: hub-model/model.onnx, score: 0.85}}}"), "--wait", "5m")

	id := n.ok(sh(`for model in added listed pushed deployed; do echo $model; hutch-guest infer $model frame.jpg; done
		hutch-guest infer --json listed frame.jpg
		hutch-guest infer --raw added frame.jpg | jq -c '[.parameters.offset_y, .outputs[0].shape, .outputs[0].data[1]]'
		curl -s 'infer.hutch/v2/models/added/infer?raw' --data-binary @frame.jpg | jq .parameters.scale_x`,
		"-d", "--infer", "added", "--infer", "listed", "--infer", "pushed", "--infer", "deployed", "--in", "frame.jpg")...)
	contains(t, n.finalLog(id), strings.Join([]string{
		"added", testpeer.DetectorText, "listed", "pushed", "100 40 200 120 0.90 dog", "deployed", "100 100 200 60 0.90 traffic light",
		`{"text":"","boxes":[]}`, "[16,[1,6,84],20]", "0.1",
	}, "\n"))
}
