//go:build peers

package accel

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestPeerTritonClient(t *testing.T) {
	b := newBoard(t)
	k := b.task("sums", "turn", "torn", "fill")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		reply := k.taskSession.ServeHTTP(request.Context(), request)
		defer reply.Body.Close()
		maps.Copy(w.Header(), reply.Header)
		w.Header().Set("Content-Length", fmt.Sprint(reply.ContentLength))
		w.WriteHeader(reply.StatusCode)
		_, _ = io.Copy(w, reply.Body)
	}))
	defer server.Close()
	picture := filepath.Join(t.TempDir(), "line.jpg")
	check(os.WriteFile(picture, linePicture, 0o600))

	digest := must(b.models.Get(b.declared, "sums")).Digest
	ctx, cancel := context.WithTimeout(t.Context(), waitLimit)
	defer cancel()
	python := exec.CommandContext(ctx, "../.cache/tritonclient/bin/python", "testdata/triton.py", server.Listener.Addr().String(), picture, digest)
	var messages strings.Builder
	python.Stderr = &messages
	output, err := python.Output()
	if err != nil {
		t.Fatalf("%v (scripts/triton.sh installs the client):\n%s%s", err, output, &messages)
	}
	for _, want := range []string{
		"server True True ['binary_tensor_data']\n",
		"ready [True, True, False, False] True\n",
		"inputs [('a', 'FP32', [-1, 2]), ('b', 'FP32', [-1, 2])]\n",
		"binary True True exact True id 7\nbinary True False exact True id 7\nbinary False True exact True id 7\nbinary False False exact True id 7\n",
		"ones [0, 1, 3, 1048576]\n",
		"by digest True\ngzip True\ndeflate True\n",
		"picture upright upside down\npicture upright upside down\n",
		"not granted 403 line is not granted\n",
		"wrong type 400 model sums: its input a takes the type FP32, not FP16\n",
		"config 404 there are only GET /v2",
	} {
		if !strings.Contains(string(output), want) {
			t.Errorf("want %q in:\n%s", want, output)
		}
	}
}
