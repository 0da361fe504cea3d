package oci

import (
	"archive/tar"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/erofs/go-erofs"
	"golang.org/x/sys/unix"
)

func TestEverySourceKeepsExtendedAttributes(t *testing.T) {
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	check(w.WriteHeader(&tar.Header{Name: "app", ModTime: time.Unix(100, 0), PAXRecords: map[string]string{"SCHILY.xattr.user.a": "\x00\xff"}}))
	check(w.Close())
	layer, dir := packed.String(), files{"app": ""}.folder(t)
	check(unix.Setxattr(filepath.Join(dir, "app"), "user.a", []byte("\x00\xff"), 0))
	check(os.Chtimes(filepath.Join(dir, "app"), time.Time{}, time.Unix(100, 900_000_000)))
	for name, path := range map[string]string{
		"layout":      layoutOf(configOf("arm64", layer), gzipped(layer)).folder(t),
		"docker save": fileOf(t, dockerSave(configOf("arm64", layer), files{"a.tar": layer}, "a.tar").tar()),
		"tar":         fileOf(t, layer),
		"folder":      dir,
	} {
		stat := must(fs.Stat(mount(t, must(importPath(t, path))), "app")).Sys().(*erofs.Stat)
		if stat.Xattrs["user.a"] != "\x00\xff" || stat.Mtime != 100 {
			t.Errorf("%s: got %+v", name, stat)
		}
	}
}

func TestAFoldersCapabilitiesBecomeRoots(t *testing.T) {
	const record, sets = "SCHILY.xattr.security.capability", "0123456789abcdef"
	for value, want := range map[string]string{
		"\x01\x00\x00\x03" + sets + "\x07\x00\x00\x00": "\x01\x00\x00\x02" + sets,
		"\x01\x00\x00\x03" + sets + "\x08\x00\x00\x00": "\x01\x00\x00\x03" + sets + "\x08\x00\x00\x00",
	} {
		header := &tar.Header{Uid: 7, Gid: 7, PAXRecords: map[string]string{record: value}}
		giveToRoot(header, 7, 9)
		if header.PAXRecords[record] != want || header.Uid != 0 || header.Gid != 7 {
			t.Errorf("got %+v", header)
		}
	}
}

func TestVolumesBecomeFolders(t *testing.T) {
	config := strings.Replace(configOf("arm64", lowerTar), `"config":{`, `"config":{"Volumes":{"/var/lib/shop":{}},`, 1)
	root := mount(t, must(importPath(t, layoutOf(config, lowerTar).folder(t))))
	if info, err := fs.Stat(root, "var/lib/shop"); err != nil || !info.IsDir() {
		t.Errorf("got %v, %v", info, err)
	}
}
