//go:build peers

package e2e

import (
	"archive/zip"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"
)

// serveWheel is an index with one package.
func serveWheel(w http.ResponseWriter, r *http.Request) {
	const wheel, info = "greeting-1.0-py3-none-any.whl", "greeting-1.0.dist-info/"
	if r.Host == "pypi.org" {
		w.Header().Set("Content-Type", "text/html")
		fmt.Fprintf(w, "<!DOCTYPE html><a href='https://files.pythonhosted.org/%s'>%[1]s</a>", wheel)
		return
	}
	packed := zip.NewWriter(w)
	defer packed.Close()
	for name, content := range map[string]string{
		"greeting.py":             "def main(): print('from pip')\n",
		info + "METADATA":         "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
		info + "WHEEL":            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		info + "entry_points.txt": "[console_scripts]\ngreet = greeting:main\n",
		info + "RECORD":           "",
	} {
		if file, err := packed.Create(name); err == nil {
			_, _ = io.WriteString(file, content) // pip refuses a wheel that is cut short
		}
	}
}

func TestPeerAnImageIsBuiltWithPipAndVenv(t *testing.T) {
	t.Parallel()
	index := newUpstream(t, http.HandlerFunc(serveWheel), "pypi.org", "files.pythonhosted.org")
	n := stoppedNode(t, index.hosts)
	n.start()
	n.ok("image", "build", n.file("tools.yaml", `
image: python
use: [pypi]
steps:
  - run: pip install greeting
  - run: python3 -m venv /opt/venv
`), "tools")
	// Python says so if a file's time no longer fits its bytecode.
	out := n.ok(sh("greet; /opt/venv/bin/python -v -m pip --version 2>&1 | grep -e '^pip ' -e stale", "--image", "tools")...)
	contains(t, out, "from pip\n", "from /opt/venv/")
	equal(t, "bytecode is stale in:\n"+out, strings.Contains(out, "stale"), false)
}

func TestPeerABuildAsksAndKeepsNothingOfItsRun(t *testing.T) {
	t.Parallel()
	const token, variable = "kept-on-the-host-4711", "only-for-the-build-4712"
	u := newUpstream(t, nil, "a.test")
	n := newNode(t, u.hosts)
	n.setSecret("TOKEN", token, "--host", "a.test")
	file := n.file("build.yaml", `
checkpoints: false
env: {SETTING: `+variable+`}
grants: [{write: "https://a.test/*", secret: TOKEN}]
steps:
  - run: cat /etc/hutch/ca.pem; curl -fsS -d "$TOKEN" https://a.test/licence >/etc/licence
  - run: touch /etc/last
`)
	term := n.onTerminal("image", "build", "--name", "build", file, "made")
	term.expect("POST https://a.test/licence", "")
	term.expect("[l]ater: ", "y\n")
	term.expect("made ", "")
	equal(t, "exit code", term.exitCode(), 0)
	equal(t, "the request's credential", u.requests("POST")[0].header.Get("Authorization"), "Bearer "+token)
	equal(t, "in the image", n.ok(sh(`cat /etc/licence /etc/last; echo "[$SETTING$TOKEN]"`, "--image", "made")...), "POST /licence #1\n[]")
	n.wantNoCA("made", n.ok("logs", "build"))
	content := n.imageFile("made")
	equal(t, "the image holds the secret or the variable", strings.Contains(content, token) || strings.Contains(content, variable), false)

	n.fails(7, []string{"image", "build", n.file("failing.yaml", "steps: [{run: touch /half}, {run: exit 7}]"), "made"}, "no image was made")
	equal(t, "a failed build changed the image", n.imageFile("made") == content, true)
	tasks := len(decode[[]task](n, "ps", "--all"))
	n.fails(1, []string{"image", "build", file, "python"}, "built in")
	n.fails(1, []string{"image", "build", file, "a b"}, "bad image name")
	n.fails(1, []string{"image", "build", "--name", "again", "--every", "1h", file, "made"}, "runs once")
	equal(t, "tasks after builds that were refused", len(decode[[]task](n, "ps", "--all")), tasks)

	n.ok(sh("hutch-guest checkpoint early; touch /late", "--name", "unsaved", "--no-checkpoints")...)
	n.fails(1, []string{"image", "commit", "unsaved", "made"}, "no checkpoint from after step 1")
}

func TestPeerCommitReadsTheWholeRootWhereItMust(t *testing.T) {
	t.Parallel()
	n := nodeOfTheRelease(t, "")
	n.importProber("old")
	change := func(image string) (ca string) {
		return n.ok("run", "--name", "in-"+image, "--image", image, "--", "/plain", "cat /etc/hutch/ca.pem", "cp /shared /from-"+image, "rm /data/gone",
			"set /capable security.capability "+base64.StdEncoding.EncodeToString([]byte(readAnything)))
	}
	oldCA := change("old")
	n.stop()
	n.install(prefix+"/bin/hutch", prefix+"/lib/hutch/"+runtime.GOARCH+"/hutch-guest")
	n.start()

	// The checkpoint holds the release's guest, which cannot tell its changes.
	n.ok("image", "commit", "in-old", "first")
	n.wantNoCA("first", oldCA)

	ca := change("first")
	n.ok("image", "rm", "first")
	n.ok("image", "commit", "in-first", "second")
	n.wantNoCA("second", ca)
	equal(t, "files", n.ok("run", "--image", "second", "-u", "1234", "--", "/plain", "ls /from-*", "ls /data/gone", "as /capable /private"),
		"[/from-first /from-old]\n[]\nroot's")

	// This guest can, and its base was written by the release.
	n.ok("run", "--name", "anew", "--image", "old", "--", "/plain", "cp /private /anew")
	n.ok("image", "commit", "anew", "third")
	equal(t, "files", n.ok("run", "--image", "third", "--", "/plain", "cat /anew", "cat /data/merged/a"), "root's\nmerged/a")
}
