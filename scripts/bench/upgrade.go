package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/hutch/hutch/internal/testpeer"
	"github.com/hutch/hutch/scripts/internal/must"
	"github.com/hutch/hutch/scripts/internal/rig"
)

// changedFile is in both the node and hutch-guest, so a change to it moves the code of both.
const changedFile = "vm/channel/session.go"

// upgrade builds two real releases that differ in one Go file. It installs the first, and counts the link's bytes while the node takes the second.
func (b *bench) upgrade() {
	dir := must.Get(os.MkdirTemp(b.Dir, "upgrade"))
	defer os.RemoveAll(dir)
	before, after := buildReleases(dir)
	output("tar", "-xzf", before, "-C", dir)
	installed := &rig.Rig{Binary: strings.TrimSuffix(filepath.Join(dir, filepath.Base(before)), ".tar.gz") + "/bin/hutch", Dir: dir}
	installed.WithFleet(func(f *rig.Fleet) {
		link := must.Get(testpeer.NewRelay(f.Broker.Addr))
		defer link.Close()
		n := f.Member("pi", "", "mqtt://"+link.Addr, "--allow", "upgrade")
		began := link.Bytes()
		f.Run("fleet", "upgrade", after, "--all")
		n.AwaitSynced()
		moved := link.Bytes() - began
		var status struct{ Version string }
		if n.JSON(&status, "status"); status.Version != "1.0.1" {
			must.Failf("the node runs %s after its upgrade", status.Version)
		}
		b.compareSizes("Link bytes of an upgrade that changes one Go file", moved, "the release's .tar.gz", must.Get(os.Stat(after)).Size(), 0.2)
	})
}

// buildReleases works in a copy of the source. Each release has a commit of its own, which Go stamps into every program.
func buildReleases(dir string) (before, after string) {
	source := filepath.Join(dir, "source")
	output("sh", "-ec", `mkdir "$1"; git ls-files -z -co --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$1"
		cp -a lib "$1"; ln -sfn "$PWD/.cache" "$1/.cache"; git init -q "$1"`, "sh", source)
	build := func(version string) string {
		cmd := exec.Command("sh", "-ec", `git add -A; git -c user.name=bench -c user.email=bench@hutch.invalid commit -qm "$1"
			make -s -o "lib/hutch/$2/kernel" -o "lib/hutch/$2/libonnxruntime.so.1" -o "images-$2" "tarball-$2" VERSION="$1"`, "sh", version, runtime.GOARCH)
		cmd.Dir = source
		must.Get(rig.Output(cmd))
		return fmt.Sprintf("%s/bin/dist/hutch-%s-linux-%s.tar.gz", source, version, runtime.GOARCH)
	}
	before = build("1.0.0")
	const addition = "\nfunc init() {\n\tif recover() != nil {\n\t\tprintln(\"one more line\")\n\t}\n}\n"
	code := must.Get(os.ReadFile(filepath.Join(source, changedFile)))
	must.Do(os.WriteFile(filepath.Join(source, changedFile), append(code, addition...), 0o600))
	return before, build("1.0.1")
}
