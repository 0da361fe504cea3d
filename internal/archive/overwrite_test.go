package archive

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"testing"
)

func overwritingTar(t *testing.T, entries ...string) *bytes.Buffer {
	var packed bytes.Buffer
	source, packer := t.TempDir(), NewPacker(&packed)
	packer.Overwrite = true
	check(errors.Join(Unpack(tarOf(entries...), source, nil), packer.Add(source, "."), packer.Close()))
	return &packed
}

func TestOverwriteWritesAsCpDoes(t *testing.T) {
	dir := t.TempDir()
	check(Unpack(tarOf("d/real=old", "link->d/real", "folder->d", "dangling->d/new", "turned->d"), dir, nil))
	check(errors.Join(os.Chmod(dir+"/d/real", 0o640), os.Link(dir+"/d/real", dir+"/twin")))
	check(Unpacker{AllowOverwrite: true}.Unpack(overwritingTar(t, "link=1", "folder/f=2", "dangling=3", "turned->twin"), dir))
	if got := listing(dir); got != "d/ d/f=2 d/new=3 d/real=1 dangling->d/new folder->d link->d/real turned->twin twin=1" {
		t.Errorf("got %s", got)
	}
	if mode := must(os.Stat(dir + "/twin")).Mode(); mode != 0o750 {
		t.Errorf("an executable over a file of mode 640 has %v", mode)
	}
	check(Unpack(overwritingTar(t, "link=4"), dir, nil))
	if got := string(must(os.ReadFile(dir + "/twin"))); got != "1" {
		t.Errorf("a tar that is not trusted wrote %q through a link", got)
	}
}

func TestOverwriteReplacesAProgramThatIsRunning(t *testing.T) {
	dir := t.TempDir()
	check(os.WriteFile(dir+"/sleep", must(os.ReadFile(must(exec.LookPath("sleep")))), 0o700))
	running := exec.Command(dir+"/sleep", "100")
	check(running.Start())
	defer func() { _ = errors.Join(running.Process.Kill(), running.Wait()) }()
	check(Unpacker{AllowOverwrite: true}.Unpack(overwritingTar(t, "sleep=new"), dir))
	if got, mode := listing(dir), must(os.Stat(dir+"/sleep")).Mode(); got != "sleep=new" || mode != 0o700 {
		t.Errorf("got %.40q with the mode %v", got, mode)
	}
}
