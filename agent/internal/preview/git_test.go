package preview

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/hutch/hutch/internal/protocol"
	"github.com/hutch/hutch/internal/testpeer"
)

// forge is a clone and its real server, which can hold pushes back as the gate does.
type forge struct {
	*testing.T
	root, work string
	server     *httptest.Server
	holding    atomic.Bool
	held       recorder
}

func newForge(t *testing.T, initFlags ...string) *forge {
	if testing.Short() {
		t.Skip("needs git")
	}
	f := &forge{T: t, root: t.TempDir(), work: t.TempDir()}
	backend := testpeer.GitHandler(f.root, "token")
	f.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var seen recorder
		seen.keep("http://"+r.Host, r)
		body, cut, _ := readUpTo(seen.take()[0].Body, 1<<20)
		request := protocol.Request{Method: r.Method, Path: r.URL.EscapedPath(), Query: r.URL.RawQuery, Header: r.Header, Body: body, BodyCut: cut}
		op := protocol.Classify("git", request)
		if op.Problem != "" {
			t.Error(op.Problem)
		}
		if op.Write && f.holding.Load() {
			f.held.keep("http://"+r.Host, r)
			http.Error(w, "held", http.StatusForbidden)
			return
		}
		backend.ServeHTTP(w, r)
	}))
	t.Cleanup(f.server.Close)
	f.git(append([]string{"init", "--bare", "-b", "main", filepath.Join(f.root, "shop.git")}, initFlags...)...)
	f.git(append([]string{"init", "-b", "main"}, initFlags...)...)
	f.configureServer("receive.advertisePushOptions")
	f.git("remote", "add", "origin", f.server.URL+"/shop.git")
	f.commit("Start", "README", "hello\n", "src/app/price.py", priceList("cost * 2"))
	f.git("push", "origin", "main")
	return f
}

// priceList is long enough for git to send a change to it as a delta.
func priceList(formula string) string {
	var lines strings.Builder
	for i := range 200 {
		fmt.Fprintf(&lines, "item_%d = %d\n", i, i*i)
	}
	return lines.String() + "price = " + formula + "\n"
}

func (f *forge) try(args ...string) ([]byte, error) {
	settings := []string{"-c", "user.name=Ada", "-c", "user.email=ada@shop.test", "-c", "http.extraHeader=Authorization: Bearer token"}
	git := exec.Command("git", append(settings, args...)...)
	git.Dir, git.Env = f.work, []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	return git.CombinedOutput()
}

func (f *forge) git(args ...string) {
	f.Helper()
	if out, err := f.try(args...); err != nil {
		f.Fatalf("git %s: %v\n%s", args, err, out)
	}
}

func (f *forge) configureServer(key string) {
	f.git("-C", filepath.Join(f.root, "shop.git"), "config", key, "true")
}

// commit takes pairs of a path and its content.
func (f *forge) commit(message string, files ...string) {
	for ; len(files) > 0; files = files[2:] {
		path := filepath.Join(f.work, files[0])
		must(f, os.MkdirAll(filepath.Dir(path), 0o755))
		must(f, os.WriteFile(path, []byte(files[1]), 0o644))
	}
	f.git("add", "-A")
	f.git("commit", "--allow-empty", "-m", message)
}

// propose returns the one write that a push makes.
func (f *forge) propose(args ...string) Write {
	f.Helper()
	f.holding.Store(true)
	defer f.holding.Store(false)
	out, err := f.try(append([]string{"push", "origin"}, args...)...)
	writes := f.held.take()
	if err == nil || len(writes) != 1 {
		f.Fatalf("the push made %d writes: %v\n%s", len(writes), err, out)
	}
	return writes[0]
}

func (f *forge) preview(w Write) Preview {
	f.holding.Store(true)
	defer f.holding.Store(false)
	p := Git(f.Context(), func(r *http.Request) (*http.Response, error) {
		r.SetBasicAuth("git", "token")
		return f.server.Client().Do(r)
	}, w)
	if len(f.held.take()) > 0 {
		f.Error("the preview made a write")
	}
	return p
}

func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size >> 20)}).Read(data) // never fails
	return string(data)
}

func TestGitShowsAFixAsADiff(t *testing.T) {
	for _, c := range []struct{ format, option string }{{"sha1", ""}, {"sha1", "uploadpack.allowFilter"}, {"sha256", ""}} {
		t.Run(c.format+" "+c.option, func(t *testing.T) {
			f := newForge(t, "--object-format="+c.format)
			f.configureServer(cmp.Or(c.option, "hutch.unused"))
			f.commit("Fix the price\n\nIt was too low.", "src/app/price.py", priceList("cost * 3"))
			w := f.propose("main", "-o", "ci.skip")
			expect(t, f.preview(w), "update refs/heads/main", "(fast-forward)", "Push option: ci.skip", "by Ada <ada@shop.test>", "    It was too low.",
				"  change src/app/price.py\n", "--- a/src/app/price.py", "-price = cost * 2\n+price = cost * 3\n", "!item_5 ", "!README", "![")
			expect(t, Git(t.Context(), nil, w), "(fast-forward)", "Fix the price", "[not shown: 1 delta")
			expect(t, f.preview(f.propose("main:refs/heads/fix")), "create refs/heads/fix", "+price = cost * 3", "!Start", "![")
		})
	}
}

func TestGitShowsEveryKindOfChange(t *testing.T) {
	f := newForge(t)
	f.git("push", "origin", "main:refs/heads/old")
	f.commit("Leak", "notes", "the password\n")
	f.git("rm", "notes")
	f.git("mv", "README", "MOVED")
	must(t, os.Symlink("MOVED", filepath.Join(f.work, "link")))
	must(t, os.Chmod(filepath.Join(f.work, "src/app/price.py"), 0o755))
	f.commit("Tidy", "README/inner", "now a folder\n", "logo.png", noise(5000), "odd\nname", "x\n", "a-long",
		strings.Repeat("padding\n", 50_000), "blank", strings.Repeat("\n", 200_000), "z-last", "still seen\n")
	f.git("tag", "-a", "-m", "Release notes", "v1")
	expect(t, f.preview(f.propose("main", ":old")), "2 refs, with 1 deletion", "delete refs/heads/old", "Leak",
		"1 file version in the pack but not in the patch",
		"delete README\n", "add    README/inner", "+++ b/MOVED\n@@ -0,0 +1 @@\n+hello", "link (now: symbolic link)", "price.py (now: executable)",
		"logo.png is binary", "b/blank have more than 100000 lines", `odd\x0aname`, "more bytes of this file's patch", "+still seen")
	expect(t, f.preview(f.propose("v1")), "create refs/tags/v1", "Release notes", "+still seen")
	expect(t, f.preview(f.propose(":old")), "1 ref, with 1 deletion", "![")

	f.git("checkout", "--orphan", "fresh")
	f.commit("Begin again")
	expect(t, Git(t.Context(), nil, f.propose("fresh")), "in a history of its own", "+still seen")
	expect(t, f.preview(f.propose("+fresh:main")), "FORCED")
}

func TestGitTellsForcedFromFastForward(t *testing.T) {
	f := newForge(t)
	for i := range 5 {
		f.commit(fmt.Sprint("Step ", i), "README", fmt.Sprintln("step", i))
	}
	f.git("push", "origin", "main", "main~4:refs/heads/behind")
	expect(t, f.preview(f.propose("main:behind")), "(fast-forward)", "Step 4", "Step 1", "!Step 0", "-step 0\n+step 4")
	expect(t, f.preview(f.propose("+main~3:main")), "FORCED", "-step 4\n+step 1")

	f.git("reset", "--hard", "main~3")
	f.commit("Rewrite", "README", "other\n")
	w := f.propose("+main")
	expect(t, f.preview(w), "FORCED", "Rewrite", "!Step", "-step 4\n+other")
	expect(t, Git(t.Context(), nil, w), "not known to be a fast-forward", "old version not shown", "+other")

	refusing, _ := recordingServer(t, 403, "")
	w.URL.Host = refusing.Listener.Addr().String()
	expect(t, Git(t.Context(), refusing.Client().Do, w), "403 Forbidden", "Rewrite", "+other")
}

func TestGitWithMoreThanItReads(t *testing.T) {
	f := newForge(t)
	f.commit("Add assets", "assets/a", noise(3<<20), "assets/b", hex.EncodeToString([]byte(noise(2<<20))))
	// Git sends this in chunks, after a probe that must not count as a write.
	expect(t, f.preview(f.propose("main")), "the new assets/a: it is larger than 1 MiB")
	f.git("push", "origin", "main")

	f.commit("Fix the price", "src/app/price.py", priceList("cost * 3"))
	expect(t, f.preview(f.propose("main")), "-price = cost * 2\n+price = cost * 3\n", "![")

	for i := range 40 {
		f.commit(fmt.Sprint("Step ", i), "src/app/price.py", priceList(fmt.Sprint(i)))
	}
	expect(t, f.preview(f.propose("main")), "11 or more further commits", "+price = 39", "40 file versions", "!delta")

	var many []string
	for i := range maxFiles {
		many = append(many, fmt.Sprint("many/", i), "same\n")
	}
	f.commit("Add many", many...)
	expect(t, f.preview(f.propose("main")), "At least 300 files", "more files change than are listed")
}

func TestGitSurvivesDamage(t *testing.T) {
	f := newForge(t)
	f.commit("One", "new", priceList("1"))
	f.commit("Two", "new", priceList("2"))
	w := f.propose("main")
	body, err := io.ReadAll(w.Body)
	must(t, err)
	expect(t, Git(t.Context(), nil, newWrite(t, "POST", w.URL.String(), zipped(string(body)), "Content-Encoding: gzip")), "+price = 2")
	expect(t, Git(t.Context(), nil, newWrite(t, "POST", w.URL.String(), string(body[:len(body)-100]))), "a part of the pack is not shown")
	expect(t, Git(t.Context(), nil, newWrite(t, "POST", w.URL.String(), "nonsense")), "cannot be read", "nonsense")

	start := strings.Index(string(body), "PACK")
	rapid.Check(t, func(rt *rapid.T) {
		damaged := []byte(string(body))
		damaged[rapid.IntRange(start, len(body)-1).Draw(rt, "at")] = rapid.Byte().Draw(rt, "to")
		w.Body = inMemory(damaged)
		if text := Git(t.Context(), nil, w).Text; !strings.Contains(text, "update refs/heads/main") || !strings.Contains(text, "not shown") {
			rt.Fatalf("got %s", text)
		}
	})
}
