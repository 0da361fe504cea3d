package accel

import (
	"compress/gzip"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func (k *task) http(method, path, body string, header ...string) (*http.Response, string) {
	request := httptest.NewRequest(method, "http://infer.hutch"+path, strings.NewReader(body))
	if len(header) > 0 {
		request.Header.Set(header[0], header[1])
	}
	reply := k.taskSession.ServeHTTP(k.t.Context(), request)
	defer reply.Body.Close()
	content := string(must(io.ReadAll(reply.Body)))
	equal(k.t, "length", reply.ContentLength, int64(len(content)))
	return reply, content
}

func TestTheOpenInferenceProtocol(t *testing.T) {
	b := newBoard(t)
	b.options.MaxCall = 64 << 10
	k := b.task("sums", "turn", "torn", "fill")
	const a = `{"name":"a","datatype":"FP32","shape":[2,2],"data":[[1,2],[3,0.1]]}`
	with := func(b, rest string) string { return `{"inputs":[` + b + "," + a + "]" + rest + "}" }
	second := func(datatype, shape, data string) string {
		return with(fmt.Sprintf(`{"name":"b","datatype":%q,"shape":%s,"data":%s}`, datatype, shape, data), "")
	}
	good := `{"name":"b","datatype":"FP32","shape":[2,2],"data":[1,1,1e1,0]}`
	for _, c := range []struct {
		route, body string
		status      int
		want        string
	}{
		{"GET /v2", "", 200, "binary_tensor_data"},
		{"GET /v2/health/ready", "", 200, `"ready":true`},
		{"GET /v2/models", "", 200, `["sums","turn","torn","fill"]`},
		{"GET /v2/models/sums", "", 200, `"inputs":[{"name":"a","datatype":"FP32","shape":[-1,2]},{"name":"b"`},
		{"GET /v2/models/sums/versions/1/ready", "", 200, `"ready":true`},
		{"GET /v2/models/torn/ready", "", 500, "damaged"},
		{"GET /v2/models/line", "", 403, "not granted"},
		{"POST /v2/models/line/infer", "{", 403, "not granted"},
		{"DELETE /v2/models/sums", "", 404, "there are only"},
		{"", with(good, `,"id":"7"`), 200, `"id":"7","outputs":[{"name":"sum","datatype":"FP32","shape":[2,2],"data":[2,3,13,0.1]},{"name":"difference"`},
		{"", "\ufeff" + with(good, `,"outputs":[{"name":"difference"}]`), 200,
			`"outputs":[{"name":"difference","datatype":"FP32","shape":[2,2],"data":[0,1,-7,0.1]}]}`},
		{"", with(good, `,"outputs":[{"name":"summ"}]`), 400, "did you mean sum?"},
		{"", with(a, ""), 400, "input a is given twice"},
		{"", second("INT8", "[2,2]", "[1,2,3,4]"), 400, "takes the type FP32, not INT8"},
		{"", second("INT8", "[2,2]", "[1,2,3,400]"), 400, "is not a value of type INT8"},
		{"", second("FLOAT", "[2,2]", "[1,2,3,4]"), 400, "is not a tensor type"},
		{"", second("FP32", "[4]", "[1,2,3,4]"), 400, "takes the shape [-1 2], not [4]"},
		{"", second("FP32", "[3,2]", "[1,2,3,4,5,6]"), 400, "fails on inputs of shape"},
		{"", second("FP32", "[2,2]", "[1,2,3]"), 400, "takes 4 values, and data has 3"},
		{"", second("FP32", "[2,2]", `["1",2,3,4]`), 400, "is not a value"},
		{"", second("FP32", "[-2,2]", "[]"), 400, "no tensor can have"},
		{"", second("FP32", "[99999,2]", "[]"), 413, "limits.infer_call"},
		{"", second("FP32", `"2x2"`, "[]"), 400, "inputs.shape"},
		{"", "{" + strings.Repeat(" ", 64<<10) + "}", 413, "limits.infer_call"},
		{"", `{"inputs":[`, 400, "not JSON"},
		{"", "{}", 400, "1 to 128 inputs"},
		{"POST /v2/models/fill/infer", `{"inputs":[{"name":"count","datatype":"INT64","shape":[1],"data":[9000]}]}`, 413, "ask for binary_data"},
		{"POST /v2/models/turn/infer", string(linePicture), 200, `{"text":"upright","classes":[{"index":0,"label":"upright","score":`},
		{"POST /v2/models/turn/infer",
			`{"inputs":[{"name":"image","datatype":"BYTES","shape":[1],"data":["` + base64.StdEncoding.EncodeToString(linePicture) + `"]}]}`,
			200, `{"name":"text","datatype":"BYTES","shape":[1],"data":["upright"]}`},
	} {
		method, path, found := strings.Cut(c.route, " ")
		if !found {
			method, path = "POST", "/v2/models/sums/infer"
		}
		if reply, body := k.http(method, path, c.body); reply.StatusCode != c.status || !strings.Contains(body, c.want) {
			t.Errorf("%s %s %.200q: got %d %s, want %d %s", method, path, c.body, reply.StatusCode, body, c.status, c.want)
		}
	}

	const headLength = "Inference-Header-Content-Length"
	head := with(`{"name":"b","datatype":"FP32","shape":[2,2],"parameters":{"binary_data_size":16}}`,
		`,"parameters":{"binary_data_output":true},"outputs":[{"name":"difference","parameters":{"binary_data":false}},{"name":"sum"}]`)
	reply, body := k.http("POST", "/v2/models/sums/infer", head+string(floats(1, 1, 1, 0)), headLength, fmt.Sprint(len(head)))
	want := `{"model_name":"sums","model_version":"1","id":"","outputs":[{"name":"difference","datatype":"FP32","shape":[2,2],"data":[0,1,2,0.1]},` +
		`{"name":"sum","datatype":"FP32","shape":[2,2],"parameters":{"binary_data_size":16}}]}` + "\n"
	equal(t, "a mixed reply", body, want+string(floats(2, 3, 4, 0.1)))
	equal(t, "its head", reply.Header.Get(headLength), fmt.Sprint(len(want)))
	reply, _ = k.http("POST", "/v2/models/sums/infer", head+"short", headLength, fmt.Sprint(len(head)))
	equal(t, "status of a short tensor", reply.StatusCode, 400)

	head = fmt.Sprintf(`{"inputs":[{"datatype":"BYTES","shape":[1],"parameters":{"binary_data_size":%d}}],`+
		`"outputs":[{"name":"text","parameters":{"binary_data":true}}]}`, 4+len(linePicture))
	request := append(binary.LittleEndian.AppendUint32([]byte(head), uint32(len(linePicture))), linePicture...)
	_, body = k.http("POST", "/v2/models/turn/infer", string(request), headLength, fmt.Sprint(len(head)))
	equal(t, "binary words", strings.HasSuffix(body, "\n\x07\x00\x00\x00upright"), true)
}

func TestACompressedRequestIsBoundedByItsContent(t *testing.T) {
	compress := func(content string) string {
		var packed strings.Builder
		w := gzip.NewWriter(&packed)
		must(io.WriteString(w, content))
		check(w.Close())
		return packed.String()
	}
	const head = `{"inputs":[{"name":"a","datatype":"INT8","shape":[1],"data":[7]}]}`
	k := &task{board: &board{t: t}, taskSession: NewTaskSession(echo{t})}
	for _, c := range []struct{ encoding, body, want string }{
		{"gzip", compress(head), `"data":[7]`},
		{"gzip", compress(head + strings.Repeat(" ", 4096)), "limits.infer_call"},
		{"gzip", compress(head)[:40], "cut off"},
		{"deflate", head, "cannot be decompressed"},
		{"br", head, "only gzip and deflate"},
	} {
		if _, body := k.http("POST", "/v2/models/echo/infer", c.body, "Content-Encoding", c.encoding); !strings.Contains(body, c.want) {
			t.Errorf("%s: got %s, want %s", c.encoding, body, c.want)
		}
	}
}
