//go:build peers

package oci

import (
	"bufio"
	"context"
	"io"
	"os/exec"
	"regexp"
	"testing"
	"time"

	"github.com/hutch/hutch/internal/testpeer"
)

const passwordHash = "$2b$04$F.GceSKHJS3gTp7gIj62meIgppqqjRrQdt8IoSasBy7giKUj87I0G" // bcrypt

func TestPeerPullFromDockerRegistry(t *testing.T) {
	config := jsonOf(object{
		"version": "0.1",
		"http":    object{"addr": "127.0.0.1:0"},
		"storage": object{"filesystem": object{"rootdirectory": t.TempDir()}},
		"auth":    object{"htpasswd": object{"realm": "test", "path": fileOf(t, user+":"+passwordHash+"\n")}},
	})
	ctx, stop := context.WithTimeout(t.Context(), 2*time.Minute)
	defer stop()
	server := exec.CommandContext(ctx, testpeer.Program(t, "docker-registry"), "serve", fileOf(t, config))
	output := must(server.StderrPipe())
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() {
		stop()
		_ = server.Wait()
	}()

	listening := regexp.MustCompile(`listening on (127\.0\.0\.1:\d+)`)
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if match := listening.FindStringSubmatch(lines.Text()); match != nil {
			go func() { _, _ = io.Copy(io.Discard, output) }()
			logIn(t, match[1], password)
			checkRegistry(t, match[1])
			return
		}
		t.Log(lines.Text())
	}
	t.Fatal("docker-registry did not start")
}
