package huggingface

import (
	"bytes"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/internal/retry"
	"github.com/hutch/hutch/internal/testonnx"
	"github.com/hutch/hutch/internal/testpeer"
)

func wantText(t *testing.T, words string, got ...any) {
	t.Helper()
	if line := fmt.Sprintln(got...); !strings.Contains(line, words) {
		t.Errorf("got %.300s, want %q", line, words)
	}
}

func TestReferencesAsPeopleWriteThem(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("ab", 32)
	for written, want := range map[string]string{
		"a/b":                               "a/b <nil>",
		" a/b/ ":                            "a/b <nil>",
		"a/b:Q4_K_M":                        "a/b:Q4_K_M <nil>",
		"hf.co/a/b:q8_0":                    "a/b:q8_0 <nil>",
		"a/b/onnx/m.onnx@refs/pr/1":         "a/b/onnx/m.onnx@refs/pr/1 <nil>",
		"a/b/m.gguf" + digest:               "a/b/m.gguf" + digest + " <nil>",
		"a/b@v2" + strings.ToUpper(digest):  "a/b@v2" + digest + " <nil>",
		"hf://a/b@v2/onnx/m.onnx":           "a/b/onnx/m.onnx@v2 <nil>",
		"https://huggingface.co/a/b#readme": "a/b <nil>",

		"https://huggingface.co/a/b/blob/main/my%20m.onnx":                      "a/b/my m.onnx@main <nil>",
		"https://huggingface.co/a/b/resolve/refs%2Fpr%2F1/m.gguf?download=true": "a/b/m.gguf@refs/pr/1 <nil>",
		"https://huggingface.co/a/b/tree/main/onnx":                             "a/b/onnx@main <nil>",

		"https://mirror.test/a/b": "set HF_ENDPOINT", "a/b@sha256:abc": "all 64 digits",
		"": "not a model", "gpt2": "not a model", "../b": "not a model", "a/b/../../c/m.onnx": "not a model", "a/b@..": "not a model", "a/b?x": "not a model",
	} {
		ref, err := Parse(written)
		wantText(t, want, ref, err)
		if again, _ := Parse(ref.String()); err == nil && again != ref {
			t.Errorf("%s reads back as %+v", ref, again)
		}
	}
}

// connect returns a client that makes no long pauses.
func connect(t *testing.T, endpoint, token string) *Hub {
	t.Setenv("HF_ENDPOINT", endpoint+"/")
	t.Setenv("HF_TOKEN", token)
	t.Setenv("HF_TOKEN_PATH", t.TempDir()+"/none")
	hub, err := NewHub()
	if err != nil {
		t.Fatal(err)
	}
	hub.backoff = retry.Backoff{Least: time.Millisecond, Most: time.Millisecond}
	t.Cleanup(func() { hub.Close() })
	return hub
}

func pull(t *testing.T, hub *Hub, file string) (*Model, []byte, error) {
	ref, err := Parse(testpeer.HubRepo + file)
	if err != nil {
		t.Fatal(err)
	}
	found, err := hub.Find(t.Context(), ref)
	if err != nil {
		return nil, nil, err
	}
	defer found.Close()
	quiet := func(string, int64, int64) {}
	if model.FormatOf(found.Reference.File) == model.ONNX {
		err = found.FindWeights(t.Context(), quiet)
	}
	var content bytes.Buffer
	if err == nil {
		err = found.Send(t.Context(), &content, quiet)
	}
	return found, content.Bytes(), err
}

func TestAModelComesWithItsWeightsAndLabels(t *testing.T) {
	own, a, b := testonnx.Sum(10, "b.json", "a_data"), testonnx.Floats(testonnx.Count, 1), testonnx.Floats(testonnx.Count, 2)
	server := testpeer.NewHuggingFace(t, "secret", map[string][]byte{
		"onnx/model.onnx": own, "onnx/a_data": a, "onnx/b.json": b, "onnx/model_int8.onnx": testonnx.Sum(10, "lost"),
		"onnx/up.onnx": testonnx.Sum(10, "../config.json"),
		"config.json":  []byte(`{"architectures": ["ViTForImageClassification"], "id2label": {"1": "dog", "0": "cat"}}`),

		"preprocessor_config.json": []byte(`{"size": 32, "image_mean": 0.5, "image_std": 0.5}`),
	})
	hub := connect(t, server.URL, "secret")
	found, content, err := pull(t, hub, "")
	if err != nil || !bytes.Equal(content, slices.Concat(own, a, b)) {
		t.Fatalf("got %d bytes, %v", len(content), err)
	}
	wantText(t, "acme/Models/onnx/model.onnx@"+testpeer.HubCommit+" [{a_data 131072} {b.json 131072}]", found.Reference, found.Manifest.Weights)
	settings, labels, err := found.WithConfigs(t.Context(), model.Settings{Format: model.ONNX}, nil)
	wantText(t, "32x32 [0.5] [cat dog] <nil>", settings.Size, settings.Mean, labels, err)

	for file, want := range map[string]string{
		":int8": "its file of weights lost", "/onnx/up.onnx": "may name only a file beside it", "/none.onnx": "404 Not Found", "@v9": "404 Not Found",
	} {
		_, _, err := pull(t, hub, file)
		wantText(t, want, err)
	}
}

func TestAFileIsChosenOnlyIfItIsClear(t *testing.T) {
	files := map[string][]byte{}
	for _, name := range []string{"m-Q4_K_M.gguf", "m-IQ4_K_M.gguf", "m.f16.gguf", "mmproj-f16.gguf", "big/m-Q8_0-00001-of-00002.gguf"} {
		files[name] = []byte(name)
	}
	hub := connect(t, testpeer.NewHuggingFace(t, "", files).URL, "")
	for file, want := range map[string]string{
		":q4_k_m": "m-Q4_K_M.gguf <nil>", ":F16": "m.f16.gguf <nil>", ":Q8_0": "one part of a model", "/big": "one part of a model",
		"": "several models (write acme/Models/FILE, with one of: big/", ":Q2": "no such model", "/model.safetensors": "weights alone",
	} {
		_, content, err := pull(t, hub, file)
		wantText(t, want, string(content), err)
	}
}

func TestTheTokenGoesOnlyToTheEndpoint(t *testing.T) {
	server := testpeer.NewHuggingFace(t, "secret", map[string][]byte{"m.gguf": []byte("weights")}) // its storage checks for the token
	for token, want := range map[string]string{"secret\n": "weights <nil>", "": "set HF_TOKEN", "wrong": "HF_TOKEN is valid"} {
		_, content, err := pull(t, connect(t, server.URL, token), "/m.gguf")
		wantText(t, want, string(content), err)
	}
	t.Setenv("HF_TOKEN", "")
	t.Setenv("HF_TOKEN_PATH", "")
	t.Setenv("HF_HOME", t.TempDir())
	wantText(t, "<nil>", os.WriteFile(os.Getenv("HF_HOME")+"/token", []byte("\ufeffsaved\r\n"), 0o600))
	wantText(t, "[saved]", []string{findToken()})

	// Neither of these dials.
	wantText(t, "false", connect(t, "http://mirror.test", "secret").isPrivate())
	plain, _ := url.Parse(server.URL)
	_, err := connect(t, "https://mirror.test", "secret").RoundTrip(&http.Request{URL: plain})
	wantText(t, "without TLS", err)
}

func TestADownloadResumesAndIsVerified(t *testing.T) {
	const whole = "0123456789"
	for name, c := range map[string]struct {
		answer func(w http.ResponseWriter, attempt int32) bool
		want   string
	}{
		"cut":        {func(w http.ResponseWriter, n int32) bool { return n == 1 && send(w, whole[:4]) }, whole + " <nil>"},
		"no ranges":  {func(w http.ResponseWriter, n int32) bool { return send(w, whole[:min(3*n, 10)]) }, whole + " <nil>"},
		"busy":       {func(w http.ResponseWriter, n int32) bool { return n < 3 && fail(w, http.StatusServiceUnavailable) }, whole + " <nil>"},
		"always cut": {func(w http.ResponseWriter, _ int32) bool { return send(w, whole[:4]) }, "ends after 4 of its 10 bytes"},
		"changed":    {func(w http.ResponseWriter, _ int32) bool { return send(w, "9876543210") }, "arrived damaged"},
		"refused":    {func(w http.ResponseWriter, n int32) bool { return n == 1 && fail(w, http.StatusForbidden) }, "403 Forbidden"},
	} {
		t.Run(name, func(t *testing.T) {
			server := testpeer.NewHuggingFace(t, "", map[string][]byte{"m.gguf": []byte(whole)})
			var attempts atomic.Int32
			server.Meddle(func(w http.ResponseWriter, _ *http.Request) bool { return c.answer(w, attempts.Add(1)) })
			_, content, err := pull(t, connect(t, server.URL, ""), "/m.gguf")
			wantText(t, c.want, string(content), err)
		})
	}
}

func send(w http.ResponseWriter, content string) bool {
	w.Header().Set("Content-Length", "10")
	fmt.Fprint(w, content)
	return true
}

func fail(w http.ResponseWriter, status int) bool {
	w.WriteHeader(status)
	return true
}
