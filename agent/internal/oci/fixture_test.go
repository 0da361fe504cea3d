package oci

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/erofs/go-erofs"
	"github.com/klauspost/compress/zstd"

	"github.com/hutch/hutch/vm/image"
)

const testLimit = 8 << 20

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// files maps paths to contents. In a tar, "-> target" makes a symlink.
type files map[string]string

func (f files) tar() string {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		if target, ok := strings.CutPrefix(f[name], "-> "); ok {
			check(w.WriteHeader(&tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target}))
			continue
		}
		check(w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(f[name]))}))
		must(io.WriteString(w, f[name]))
	}
	check(w.Close())
	return out.String()
}

func (f files) folder(t *testing.T) string {
	dir := t.TempDir()
	for name, content := range f {
		check(os.MkdirAll(filepath.Join(dir, filepath.Dir(name)), 0o755))
		check(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	return dir
}

func fileOf(t *testing.T, content string) string {
	return filepath.Join(files{"saved": content}.folder(t), "saved")
}

func gzipped(s string) string {
	var out bytes.Buffer
	w := must(gzip.NewWriterLevel(&out, gzip.BestSpeed))
	must(io.WriteString(w, s))
	check(w.Close())
	return out.String()
}

func zstdPacked(s string) string {
	return string(must(zstd.NewWriter(nil)).EncodeAll([]byte(s), nil))
}

func plain(s string) string { return s }

type object = map[string]any

func jsonOf(v any) string { return string(must(json.Marshal(v))) }

func blobPath(d digest) string { return "blobs/" + strings.Replace(string(d), ":", "/", 1) }

// addBlob stores content in a layout and returns its descriptor.
func (f files) addBlob(mediaType, content string) object {
	d := digestOf([]byte(content))
	f[blobPath(d)] = content
	return object{"mediaType": "application/vnd.oci.image." + mediaType, "digest": d, "size": len(content)}
}

var sampleConfig = image.Config{Env: []string{"A=b"}, Entrypoint: []string{"/app"}, Cmd: []string{"-v"}, User: "7:8", WorkingDir: "/srv"}

func configOf(arch string, tars ...string) string {
	diffIDs := []digest{}
	for _, content := range tars {
		diffIDs = append(diffIDs, digestOf([]byte(content)))
	}
	c := sampleConfig
	return jsonOf(object{
		"os": "linux", "architecture": arch, "rootfs": object{"type": "layers", "diff_ids": diffIDs},
		"config": object{"Env": c.Env, "Entrypoint": c.Entrypoint, "Cmd": c.Cmd, "User": c.User, "WorkingDir": c.WorkingDir},
	})
}

func (f files) addManifest(config string, blobs ...string) object {
	layers := []object{}
	for _, blob := range blobs {
		layers = append(layers, f.addBlob("layer.v1.tar+gzip", blob))
	}
	return f.addBlob("manifest.v1+json", jsonOf(object{
		"schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json",
		"config": f.addBlob("config.v1+json", config), "layers": layers,
	}))
}

func indexOf(manifests ...object) string {
	return jsonOf(object{"schemaVersion": 2, "mediaType": "application/vnd.oci.image.index.v1+json", "manifests": manifests})
}

func (f files) withIndex(manifests ...object) files {
	f["oci-layout"], f["index.json"] = `{"imageLayoutVersion":"1.0.0"}`, indexOf(manifests...)
	return f
}

// layoutOf makes a layout of one image.
func layoutOf(config string, blobs ...string) files {
	f := files{}
	return f.withIndex(f.addManifest(config, blobs...))
}

// The big files keep these layers out of an archive's cache, even when compressed.
var (
	lowerTar = files{"etc/kept": "1", "etc/gone": "2", "big": noise(300 << 10)}.tar()
	upperTar = files{"etc/.wh.gone": "", "etc/new": "3", "big": noise(400 << 10)}.tar()
	merged   = files{"etc/kept": "1", "etc/new": "3", "big": noise(400 << 10)}
)

func noise(n int) string {
	data := make([]byte, n)
	must(rand.NewChaCha8([32]byte{}).Read(data))
	return string(data)
}

// transfer sends what Open or Pull returned to a new store. It checks that a refusal leaves nothing.
func transfer(t *testing.T, source *Source, err error) (image.Image, error) {
	t.Helper()
	if err != nil {
		return image.Image{}, err
	}
	defer func() { check(source.Close()) }()
	r, w := io.Pipe()
	sent := make(chan error)
	go func() {
		err := source.Send(w, nil)
		_ = w.Close()
		sent <- err
	}()
	img, err := receive(t, r)
	_ = r.Close()
	if sendErr := <-sent; sendErr != nil && err == nil {
		t.Errorf("the node kept an image that the sender refused: %v", sendErr)
	}
	return img, err
}

func receive(t *testing.T, r io.Reader) (image.Image, error) {
	t.Helper()
	dir := t.TempDir()
	img, err := Receive(t.Context(), image.NewStore(dir, ""), "sample", testLimit, r)
	if left := must(os.ReadDir(dir)); err != nil && len(left) > 0 {
		t.Errorf("%v left %v", err, left)
	}
	return img, err
}

func importPath(t *testing.T, path string) (image.Image, error) {
	t.Helper()
	source, err := Open(t.Context(), path, "arm64")
	return transfer(t, source, err)
}

func mount(t *testing.T, img image.Image) fs.FS {
	file := must(os.Open(img.Path))
	t.Cleanup(func() { _ = file.Close() })
	return must(erofs.Open(file))
}

func wantFiles(t *testing.T, img image.Image, err error, want files) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	root, got := mount(t, img), files{}
	check(fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			got[path] = string(must(fs.ReadFile(root, path)))
		}
		return err
	}))
	if !maps.Equal(got, want) {
		t.Errorf("the image has %.20q, want %.20q", got, want)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}
