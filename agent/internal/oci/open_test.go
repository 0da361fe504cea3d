package oci

import (
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/erofs/go-erofs"
)

func dockerSave(config string, layers files, order ...string) files {
	name := strings.TrimPrefix(string(digestOf([]byte(config))), "sha256:") + ".json"
	layers[name], layers["manifest.json"] = config, jsonOf([]object{{"Config": name, "Layers": order}})
	return layers
}

func TestOpenSavedImages(t *testing.T) {
	config := configOf("arm64", lowerTar, upperTar)
	layoutWith := func(pack func(string) string) files { return layoutOf(config, pack(lowerTar), pack(upperTar)) }
	// The layers are stored out of order, and one through a link.
	old := dockerSave(config, files{"b/layer.tar": lowerTar, "a/layer.tar": upperTar, "c/layer.tar": "-> ../a/layer.tar"}, "b/layer.tar", "c/layer.tar")
	for name, path := range map[string]string{
		"layout folder":       layoutWith(gzipped).folder(t),
		"zstd layers":         layoutWith(zstdPacked).folder(t),
		"layout tar":          fileOf(t, layoutWith(plain).tar()),
		"gzipped layout":      fileOf(t, gzipped(layoutWith(gzipped).tar())),
		"docker save":         fileOf(t, old.tar()),
		"gzipped docker save": fileOf(t, gzipped(old.tar())),
		"zstd docker save":    fileOf(t, zstdPacked(old.tar())),
		"unpacked save":       dockerSave(config, files{"a.tar": lowerTar, "b.tar": upperTar}, "a.tar", "b.tar").folder(t),
	} {
		t.Run(name, func(t *testing.T) {
			img, err := importPath(t, path)
			wantFiles(t, img, err, merged)
			if !reflect.DeepEqual(img.Config, sampleConfig) || img.Arch != "arm64" || !strings.HasPrefix(img.Source, "sha256:") {
				t.Errorf("got %+v", img)
			}
		})
	}
}

func TestOpenPlainRoots(t *testing.T) {
	for _, root := range []files{merged, {"app": "x"}, {"manifest.json": `{"name":"a web app"}`}} {
		for _, path := range []string{root.folder(t), fileOf(t, root.tar()), fileOf(t, gzipped(root.tar()))} {
			img, err := importPath(t, path)
			wantFiles(t, img, err, root)
		}
	}
}

func TestFolderKeepsLinksAndModes(t *testing.T) {
	dir := files{"a": "data"}.folder(t)
	check(os.Chmod(filepath.Join(dir, "a"), 0o711|fs.ModeSetuid))
	check(os.Link(filepath.Join(dir, "a"), filepath.Join(dir, "b")))
	check(os.Symlink("/not/followed", filepath.Join(dir, "c")))
	defer must(net.Listen("unix", filepath.Join(dir, "s"))).Close()
	alias := filepath.Join(t.TempDir(), "alias")
	check(os.Symlink(dir, alias))

	img, err := importPath(t, alias)
	wantFiles(t, img, err, files{"a": "data", "b": "data"})
	root := mount(t, img)
	if stat := must(fs.Stat(root, "b")).Sys().(*erofs.Stat); stat.Nlink != 2 || stat.UID != 0 || stat.GID != 0 || stat.Mode != 0o711|fs.ModeSetuid {
		t.Errorf("got %+v", stat)
	}
	if target := must(fs.ReadLink(root, "c")); target != "/not/followed" {
		t.Errorf("the symlink leads to %q", target)
	}
}

func TestOpenRefusals(t *testing.T) {
	single := func(content string) files { return layoutOf(configOf("arm64", content), gzipped(content)) }
	config := configOf("arm64", lowerTar)
	swap := func(old, replacement string) string {
		f := single(lowerTar)
		f[blobPath(digestOf([]byte(old)))] = replacement
		return f.folder(t)
	}
	packed := gzipped(lowerTar)
	bomb := files{"zeros": string(make([]byte, 2*testLimit))}.tar()
	two := files{}
	two.withIndex(two.addManifest(config, lowerTar), two.addManifest(configOf("arm64", upperTar), upperTar))
	saved := dockerSave(config, files{"0/layer.tar": lowerTar}, "0/layer.tar")
	badManifest := dockerSave(config, files{"0/layer.tar": lowerTar}, "0/layer.tar")
	badManifest["manifest.json"] = "[{"
	missing := single(lowerTar)
	delete(missing, blobPath(digestOf([]byte(packed))))

	for name, c := range map[string]struct{ path, want string }{
		"damaged layer":      {layoutOf(config, packed[:len(packed)-8]+"12345678").folder(t), "damaged layer"},
		"cut layer":          {layoutOf(config, packed[:len(packed)/2]).folder(t), "damaged layer"},
		"cut tar in a layer": {single(lowerTar[:1000]).folder(t), "damaged tar"},
		"swapped layer":      {swap(packed, gzipped(files{"a": "b"}.tar())), "wrong digest"},
		"longer layer":       {swap(packed, gzipped(upperTar)), "wrong size"},
		"swapped config":     {swap(config, configOf("arm64", upperTar)), "configuration: wrong digest"},
		"wrong diff id":      {layoutOf(config, gzipped(upperTar)).folder(t), "wrong diff id"},
		"too few diff ids":   {layoutOf(config, lowerTar, upperTar).folder(t), "diff id for each"},
		"missing layer":      {missing.folder(t), "listed but missing"},
		"other architecture": {layoutOf(configOf("amd64")).folder(t), "needs linux/arm64, and the image offers linux/amd64"},
		"saved for another":  {fileOf(t, dockerSave(configOf("amd64"), files{}).tar()), "wrong architecture"},
		"several images":     {two.folder(t), "several images"},
		"climbing entry":     {single(files{"../x": "y"}.tar()).folder(t), "climbs out"},
		"climbing layer":     {dockerSave(config, files{}, "../layer.tar").folder(t), "climbs out"},
		"climbing digest":    {files{}.withIndex(object{"digest": "sha256:../../x"}).folder(t), "bad digest"},
		"bomb":               {single(bomb).folder(t), "limits.image"},
		"bomb as a root":     {fileOf(t, zstdPacked(bomb)), "limits.image"},
		"bomb of padding":    {single(string(make([]byte, 2*testLimit))).folder(t), "limits.image"},
		"huge index":         {files{"oci-layout": "", "index.json": strings.Repeat(" ", maxDocument+1)}.folder(t), "larger than 4 MiB"},
		"cut save":           {fileOf(t, saved.tar()[:512+len(lowerTar)]), "cut short"},
		"damaged manifest":   {fileOf(t, badManifest.tar()), "missing or damaged"},
		"cut root":           {fileOf(t, lowerTar[:len(lowerTar)-1024]), "cut short"},
		"empty file":         {fileOf(t, ""), "no tar at all"},
		"no tar":             {fileOf(t, noise(2000)), "no tar at all"},
		"xz":                 {fileOf(t, "\xfd7zXZ\x00..."), "decompress it first"},
		"device":             {os.DevNull, "save it to a file"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := importPath(t, c.path)
			wantError(t, err, c.want)
		})
	}
}

func TestIsReference(t *testing.T) {
	for name, want := range map[string]bool{"python": false, "my-tools.v2": false, "python:3": true, "acme/tools": true, "a@sha256": true} {
		if IsReference(name) != want {
			t.Errorf("IsReference(%q) = %v", name, !want)
		}
	}
}
