package e2e

import (
	"crypto/rand"
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hutch/hutch/internal/testpeer"
)

// mapForDamage returns a function that zeroes a file's last page. Only the first write to a mapped
// page moves the file's ctime, and that is made here, so the damage itself leaves no sign.
func mapForDamage(t *testing.T, path string) (zero func()) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	must(t, err)
	defer file.Close()
	info, err := file.Stat()
	must(t, err)
	data, err := syscall.Mmap(int(file.Fd()), 0, int(info.Size()), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	must(t, err)
	t.Cleanup(func() { must(t, syscall.Munmap(data)) })
	page := data[max(0, len(data)-4096):]
	copy(page, string(page))
	return func() { clear(page) }
}

func TestAnImageThatIsDamagedWhileTheNodeRunsIsNotUsed(t *testing.T) {
	t.Parallel()
	n := newNode(t, "")
	// A copy of base under another name needs no boot.
	builtIn := filepath.Join(prefix, "lib/hutch", runtime.GOARCH, "images")
	record := readFile(t, builtIn+"/base.json")
	var base struct{ Digest string }
	must(t, json.Unmarshal([]byte(record), &base))
	file := strings.TrimPrefix(base.Digest, "sha256:") + ".erofs"
	writeFile(t, n.home+"/images/"+file, readFile(t, builtIn+"/"+file))
	writeFile(t, n.home+"/images/mine.json", strings.Replace(record, `"base"`, `"mine"`, 1))
	zero := mapForDamage(t, n.home+"/images/"+file)
	n.ok(sh("true", "--image", "mine")...)

	zero()
	for deadline := time.Now().Add(time.Minute); n.run(sh("exit 3", "--image", "mine")...).code == 3 && time.Now().Before(deadline); {
		time.Sleep(100 * time.Millisecond) // an image rests between checks
	}
	n.fails(125, sh("true", "--image", "mine"), "image mine: its file is damaged")
	contains(t, n.run("status").stdout, "image mine: its file is damaged")
	n.stop()
	n.start()
	n.fails(125, sh("true", "--image", "mine"), "image mine: its file is damaged")
}

func TestDamagedImagesAndModelsAreNamedAndFetchedAgain(t *testing.T) {
	t.Parallel()
	f, n := newFleet(t), idleNode(t)
	f.enrol(n, "pi-1", "--allow", "push")
	models, err := testpeer.OCRModels()
	must(t, err)
	f.file("large/data", strings.Repeat(rand.Text(), 1000)+readFile(t, models.Orientation))
	f.file("small/data", "it travels inside its command")
	f.file("local/data", "the hub never had it")
	f.everywhere("push", "image", "large", "large")
	f.everywhere("push", "image", "small", "small")
	f.everywhere("push", "model", "upright", models.Orientation)
	n.ok("image", "import", f.dir+"/local", "local")

	f.stop()
	n.stop()
	for _, blob := range existing(t, f.home+"/hub/blobs/*") {
		must(t, os.Chtimes(blob, time.Time{}, time.Now().AddDate(-1, 0, 0)))
	}
	images, weights := existing(t, n.home+"/images/*.erofs"), existing(t, n.home+"/models/*.weights")
	sound := map[string]string{}
	for _, file := range append(images, append(weights, n.home+"/images/small.json")...) {
		sound[file] = readFile(t, file)
		mapForDamage(t, file)()
	}
	n.start()
	contains(t, n.ok("image", "ls"), "image large: its file is damaged", "small.json is damaged", "image local: its file is damaged")
	contains(t, n.ok("model", "ls"), "damaged")
	n.fails(1, []string{"model", "run", "upright", n.file("picture", "x")}, "damaged")
	contains(t, n.run("status").stdout, "image large", "model upright")
	if t.Failed() {
		return
	}

	f.start()
	eventually(t, "the hub hears of no damage but that to what it never had", func() bool {
		problems := f.member("pi-1").Problems
		return len(problems) == 1 && strings.Contains(problems[0], "image local")
	})
	n.ok("image", "import", f.dir+"/local", "local")
	for file, content := range sound {
		equal(t, file+" is as it was", readFile(t, file) == content, true)
	}
	equal(t, "damage is still shown", strings.Contains(n.ok("image", "ls")+n.ok("model", "ls")+n.ok("status"), "damaged"), false)

	// The hub's copies are damaged too.
	for _, file := range append(existing(t, f.home+"/hub/blobs/*"), weights[0]) {
		mapForDamage(t, file)()
	}
	n.ok("model", "ls")
	eventually(t, "the node has refused the hub's copy", func() bool {
		return strings.Contains(f.ok("fleet", "commands", "--all"), "its data arrived damaged")
	})
	f.everywhere("push", "model", "upright", models.Orientation)
	equal(t, "the model after another push", readFile(t, weights[0]) == sound[weights[0]], true)
}
