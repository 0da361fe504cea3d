//go:build peers

package e2e

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/hutch/hutch/internal/testpeer"
)

func TestPeerRunPullsFromARegistry(t *testing.T) {
	t.Parallel()
	address, stopRegistry := startRegistry(t)
	manifest := pushBusybox(t, "http://"+address+"/v2/shop/tools")
	reference := address + "/shop/tools:1"
	n := stoppedNode(t, "")
	n.start()

	equal(t, "output", n.ok(sh("echo $GREETING", "--image", reference)...), "hello")
	stopRegistry()
	equal(t, "output with the registry gone", n.ok(sh("echo $GREETING", "--image", reference)...), "hello")
	n.fails(125, sh("true", "--image", address+"/shop/tools:2"), address)

	imports := slices.DeleteFunc(n.audit("config"), func(r record) bool { return !strings.Contains(r.Detail, manifest) })
	if len(imports) != 1 {
		t.Fatalf("want one import of %s in %+v", manifest, n.audit(""))
	}
	contains(t, imports[0].Image, "sha256:")
	starts := slices.DeleteFunc(n.audit("task"), func(r record) bool { return r.Image != imports[0].Image })
	equal(t, "tasks that the log pins to the image", len(starts), 2)
}

func startRegistry(t *testing.T) (address string, stop func()) {
	t.Helper()
	dir := t.TempDir()
	writeFile(t, dir+"/config.yml", fmt.Sprintf(`{version: "0.1", http: {addr: "127.0.0.1:0"}, storage: {filesystem: {rootdirectory: %q}}}`, dir))
	log, err := os.Create(dir + "/log")
	must(t, err)
	defer log.Close()
	server := exec.Command(testpeer.Program(t, "docker-registry"), "serve", dir+"/config.yml")
	server.Stderr, server.SysProcAttr = log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, server.Start())
	stop = sync.OnceFunc(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	t.Cleanup(stop)

	listening := regexp.MustCompile(`listening on (127\.0\.0\.1:\d+)\D`)
	var match []string
	eventually(t, "docker-registry listens", func() bool {
		match = listening.FindStringSubmatch(readFile(t, log.Name()))
		return match != nil
	})
	return match[1], stop
}

// pushBusybox pushes an image with the tag 1, and returns its manifest's digest.
func pushBusybox(t *testing.T, repository string) string {
	t.Helper()
	send := func(method, url, mediaType, body string) http.Header {
		request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
		must(t, err)
		request.Header.Set("Content-Type", mediaType)
		reply, err := http.DefaultClient.Do(request)
		must(t, err)
		defer reply.Body.Close()
		why, _ := io.ReadAll(reply.Body)
		if reply.StatusCode/100 != 2 {
			t.Fatalf("%s %s: %s %s", method, url, reply.Status, why)
		}
		return reply.Header
	}
	digest := func(content string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(content))) }
	upload := func(kind, content string) (descriptor string) {
		place := send(http.MethodPost, repository+"/blobs/uploads/", "", "").Get("Location")
		send(http.MethodPut, place+"&digest="+digest(content), "application/octet-stream", content)
		return fmt.Sprintf(`{"mediaType": "application/vnd.oci.image.%s", "digest": %q, "size": %d}`, kind, digest(content), len(content))
	}

	layer := capture(exec.Command("tar", "-c", "--exclude=kubectl", "-C", peerRoots+"kubectl", "."))
	equal(t, "tar's errors", layer.stderr, "")
	config := fmt.Sprintf(`{"os": "linux", "architecture": %q, "config": {"Env": ["GREETING=hello"]}, "rootfs": {"type": "layers", "diff_ids": [%q]}}`,
		runtime.GOARCH, digest(layer.stdout))
	manifest := fmt.Sprintf(`{"schemaVersion": 2, "config": %s, "layers": [%s]}`, upload("config.v1+json", config), upload("layer.v1.tar", layer.stdout))
	return send(http.MethodPut, repository+"/manifests/1", "application/vnd.oci.image.manifest.v1+json", manifest).Get("Docker-Content-Digest")
}
