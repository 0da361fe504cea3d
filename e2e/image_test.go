package e2e

import (
	"archive/tar"
	"bytes"
	"io"
	"os"
	"os/exec"
	"runtime"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// reporter is the only program of an image that has no shell.
const reporter = `package main

import ("fmt"; "os"; "path/filepath")

func main() {
	dir, _ := os.Getwd()
	files, _ := filepath.Glob("/data/*")
	a, _ := os.Stat("/data/a")
	b, _ := os.Stat("/data/b")
	fmt.Println(os.Args[1:], os.Getuid(), dir, os.Getenv("MODE"), files, a.Mode(), os.SameFile(a, b), os.WriteFile("/out/x", nil, 0o644),
		os.MkdirAll("/run/user/1234/vaccel", 0o700)) // as libvaccel does
}`

func tarLayer(t *testing.T, content []byte, headers ...*tar.Header) v1.Layer {
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for _, header := range headers {
		must(t, w.WriteHeader(header))
		_, err := w.Write(content[:header.Size])
		must(t, err)
	}
	must(t, w.Close())
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed.Bytes())), nil })
	must(t, err)
	return layer
}

func TestAnImageWithNoShellRunsAsItsConfigSays(t *testing.T) {
	t.Parallel()
	n := stoppedNode(t, "")
	n.start()
	build := exec.Command("go", "build", "-o", "report", n.file("report.go", reporter))
	build.Dir, build.Env = n.dir, append(os.Environ(), "CGO_ENABLED=0")
	must(t, build.Run())
	program := []byte(readFile(t, n.dir+"/report"))
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, Config: v1.Config{
		Entrypoint: []string{"/report", "first"}, Cmd: []string{"default"}, Env: []string{"MODE=image"}, User: "1234", WorkingDir: "/data",
	}})
	must(t, err)
	image, err = mutate.AppendLayers(image,
		tarLayer(t, program, &tar.Header{Name: "report", Mode: 0o755, Size: int64(len(program))}, &tar.Header{Name: "data/gone"},
			&tar.Header{Name: "data/a", Mode: 0o640, Size: 1}, &tar.Header{Name: "data/b", Typeflag: tar.TypeLink, Linkname: "data/a"}),
		tarLayer(t, nil, &tar.Header{Name: "data/.wh.gone"}))
	must(t, err)
	folder, err := layout.Write(n.dir+"/layout", empty.Index)
	must(t, err)
	must(t, folder.AppendImage(image))
	digest, err := image.Digest()
	must(t, err)

	contains(t, n.run("image", "import", "layout", "tiny").stderr, "layer 2 of 2")
	equal(t, "its own command", n.ok("run", "--image", "tiny"), "[first default] 1234 /data image [/data/a /data/b] -rw-r----- true <nil> <nil>")
	contains(t, n.ok("run", "--image", "tiny", "-e", "MODE=task", "-u", "root", "--", "mine"), "[first mine] 0 /data task")
	n.fails(127, []string{"run", n.file("shell.yaml", "image: tiny\nsteps: [{run: echo}]")}, "has no shell")
	contains(t, n.ok("audit"), "image tiny from "+digest.String())

	n.ok("image", "rm", "tiny")
	n.fails(125, []string{"run", "--image", "tiny"}, "no such image")
	n.fails(1, []string{"image", "rm", "base"}, "built")
}
