package accel

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/accel/tensor"
	"github.com/hutch/hutch/internal/testpeer"
)

// street is of the size that testpeer.DetectorText is for.
var street = func() []byte {
	var file bytes.Buffer
	check(png.Encode(&file, image.NewGray(image.Rect(0, 0, 640, 320))))
	return file.Bytes()
}()

func (b *board) declareFile(name string, content []byte, settings model.Settings) {
	settings.File = filepath.Join(b.t.TempDir(), name)
	check(os.WriteFile(settings.File, content, 0o600))
	check(settings.Validate())
	b.declared[name] = settings
}

func TestBoxesAndRawTensorsOverHTTP(t *testing.T) {
	b := newBoard(t)
	b.declareFile("yolo", testpeer.Detector(), model.Settings{})
	b.declareFile("picky", testpeer.Detector(), model.Settings{Score: 0.95})
	b.declareFile("named", testpeer.Detector(), model.Settings{Labels: b.declared["turn"].Labels, Overlap: 0.95})
	k := b.task("yolo", "picky", "named", "turn", "sums")
	equal(t, "text", must(b.call("yolo", Call{Op: Detect, Picture: street})).Result.Text, testpeer.DetectorText)
	inJSON := func(rest string) string {
		return `{"inputs":[{"name":"image","datatype":"BYTES","shape":[1],"data":["` + base64.StdEncoding.EncodeToString(street) + `"]}]` + rest + "}"
	}
	const raw = `"parameters":{"picture_width":640,"picture_height":320,"input_width":64,"input_height":64,"scale_x":0.1,"scale_y":0.1,` +
		`"offset_x":0,"offset_y":16},"outputs":[{"name":"output0","datatype":"FP32","shape":[1,6,84],"data":[45,20,21,32,`
	for _, c := range []struct {
		path, body string
		status     int
		want       string
	}{
		{"yolo/infer", string(street), 200, `"boxes":[{"index":1,"label":"traffic light","score":0.9,"x":100,"y":40,"width":200,"height":120},{"index":0`},
		{"picky/infer", string(street), 200, `{"text":"","boxes":[]}`},
		{"named/infer", string(street), 200, `0.90 upside down\n110 40 200 120 0.80 upside down\n`},
		{"yolo/infer", inJSON(""), 200, `{\"index\":1,\"label\":\"traffic light\"`},
		{"yolo/infer?raw", string(street), 200, raw},
		{"yolo/infer?raw=false", string(street), 200, `"boxes"`},
		{"yolo/infer", inJSON(`,"parameters":{"raw":true}`), 200, raw},
		{"yolo/infer", inJSON(`,"outputs":[{"name":"output0"}]`), 200, raw},
		{"yolo/infer", inJSON(`,"outputs":[{"name":"output"}]`), 400, "did you mean output0?"},
		{"turn/infer?raw", string(street), 200, `"datatype":"FP32","shape":[1,2]`},
		{"sums/infer?raw", string(street), 400, "not one picture"},
		{"yolo/infer?raw", string(linePicture[:len(linePicture)/2]), 400, "% of it is missing"},
	} {
		if reply, body := k.http("POST", "/v2/models/"+c.path, c.body); reply.StatusCode != c.status || !strings.Contains(body, c.want) {
			t.Errorf("%s: got %d %.400s, want %d %s", c.path, reply.StatusCode, body, c.status, c.want)
		}
	}
}

func TestBoxesOverVaccel(t *testing.T) {
	b := newBoard(t)
	b.declareFile("yolo", testpeer.Detector(), model.Settings{})
	eachDialect(t, b.task("yolo"), func(t *testing.T, p *peer) {
		var found tensor.Result
		check(json.Unmarshal([]byte(p.written(must(p.call("Genop", p.genop(p.detect, street, 512)...)), 0, 512)), &found))
		equal(t, "text", found.Text, testpeer.DetectorText)
		equal(t, "box", found.Boxes[1], tensor.Box{Label: "person", Score: 0.4, X: 400, Y: 100, Width: 100, Height: 100})
	})
}
