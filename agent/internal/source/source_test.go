package source

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"image"
	"image/jpeg"
	"image/png"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hutch/hutch/internal/config"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, content string, age time.Duration) {
	t.Helper()
	must(t, os.WriteFile(path, []byte(content), 0o600))
	must(t, os.Chtimes(path, time.Time{}, time.Now().Add(-age)))
}

// take returns the content of the source that a line of hutch.yaml describes, or else the error.
func take(t *testing.T, dir, line string) string {
	t.Helper()
	path := filepath.Join(dir, "hutch.yaml")
	write(t, path, "sources: {s: {"+line+"}}", 0)
	cfg, err := config.Load(path)
	if err != nil {
		return err.Error()
	}
	c, err := Take(t.Context(), cfg.Sources["s"], dir, Limit{1024, "the remedy"})
	if err != nil {
		return err.Error()
	}
	defer c.Close()
	content, err := io.ReadAll(c.Content())
	if err != nil || c.Digest != fmt.Sprintf("%x", sha256.Sum256(content)) {
		t.Errorf("digest %s of %q: %v", c.Digest, content, err)
	}
	return "<" + string(content) + ">"
}

func TestTake(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "[odd]")
	must(t, os.MkdirAll(dir+"/folder.jpg", 0o700))
	write(t, dir+"/a.jpg", "newer", time.Hour)
	write(t, dir+"/b.jpg", "older", 2*time.Hour)
	write(t, dir+"/c.jpg", "before the date was lost", -1000*time.Hour)
	write(t, dir+"/.partial.jpg", "hidden", 0)
	write(t, dir+"/IMG.PNG", "loud", 0)
	write(t, dir+"/large", strings.Repeat("x", 1025), time.Hour)
	write(t, dir+"/future", "ahead", -time.Hour)
	must(t, os.Symlink("large", dir+"/link.jpg"))
	must(t, syscall.Mkfifo(dir+"/pipe", 0o600))
	for line, want := range map[string]string{
		`file: b.jpg`:                            "<older>",
		`file: future, settle: 1ms`:              "<ahead>",
		`file: /proc/sys/kernel/ostype`:          "<Linux\n>",
		`newest: "*.jpg"`:                        "<newer>",
		`command: cat a.jpg`:                     "<newer>",
		`command: "true"`:                        "<>",
		`file: none`:                             "no such file",
		`file: pipe`:                             "not a regular file",
		`file: large`:                            "larger than 1KiB (the remedy)",
		`file: future, max_age: 1h`:              "in the future",
		`newest: "*.jpg", max_age: 30m`:          "max_age is 30m",
		`newest: "*.png"`:                        `"IMG.PNG" does not count: letter case`,
		`newest: /nowhere/*.jpg`:                 "no such file or directory",
		`command: "yes"`:                         "larger than 1KiB",
		`command: echo half; echo no >&2; false`: "exit status 1: no",
		`command: sleep 1000, timeout: 10ms`:     "timeout of 10ms",
		`file: a, command: b`:                    "exactly one",
		`newest: "**/*.jpg"`:                     "not a pattern",
		`command: a, max_age: 1h`:                "are for files",
		`file: a, timeout: 1s`:                   "no time to settle",
	} {
		if got := take(t, dir, line); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func TestAFileIsTakenOnceItsWriterIsDone(t *testing.T) {
	dir := t.TempDir()
	file, err := os.Create(dir + "/reading")
	must(t, err)
	_, _ = file.WriteString("first half")
	if got := take(t, dir, "file: reading, settle: 0, timeout: 2s"); !strings.Contains(got, "half-written: a program has it open") {
		t.Errorf("while it is open: %s", got)
	}
	time.AfterFunc(100*time.Millisecond, func() {
		_, _ = file.WriteString(", second half")
		file.Close()
	})
	if got := take(t, dir, "file: reading, settle: 0, timeout: 2m"); got != "<first half, second half>" {
		t.Errorf("in the end: %s", got)
	}
}

func TestEveryCutOfAKnownFormatShows(t *testing.T) {
	noise := image.NewGray(image.Rect(0, 0, 24, 24))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise.Pix)
	var asJPEG, asPNG bytes.Buffer
	must(t, jpeg.Encode(&asJPEG, noise, nil))
	must(t, png.Encode(&asPNG, noise))
	const thumbnail = "\xff\xe1\x00\x06\xff\xd8\xff\xd9"
	for name, whole := range map[string]string{
		"a.jpg":  asJPEG.String()[:2] + thumbnail + asJPEG.String()[2:],
		"a.png":  asPNG.String(),
		"a.JSON": "\ufeff" + `{"moisture": [0.31, 0.29], "unit": "m3/m3"}`,
	} {
		sign := func(content string) string {
			return signOfTruncation(name, io.NewSectionReader(strings.NewReader(content), 0, int64(len(content))))
		}
		if sign(whole)+sign(whole+"\x00\x00") != "" || sign("") == "" {
			t.Errorf("%s: whole %q, padded %q, empty %q", name, sign(whole), sign(whole+"\x00\x00"), sign(""))
		}
		for cut := 8; cut < len(whole); cut++ {
			if sign(whole[:cut]) == "" {
				t.Fatalf("%s: a cut at %d of %d does not show", name, cut, len(whole))
			}
		}
	}
}
