package incus

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/checkpoint"
	"github.com/hutch/hutch/vm/image"
	"github.com/hutch/hutch/vm/internal/conformance"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shortDir leaves room for the names of sockets.
func shortDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "incus")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return filepath.Join(dir, "driver")
}

// placeholderAssets serve a test that starts no VM. It returns their folder and an image.
func placeholderAssets(t *testing.T) (string, image.Image) {
	dir := t.TempDir()
	for _, name := range []string{"kernel", "hutch-guest", "base.erofs"} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(name), 0o600))
	}
	return dir, image.Image{Path: filepath.Join(dir, "base.erofs")}
}

// newDriver uses the real assets, except under -short.
func newDriver(t *testing.T, dir string, options Options) (*Driver, vm.Spec) {
	t.Helper()
	folder := *assets
	base, err := image.NewStore(t.TempDir(), folder+"/images").Get("base")
	if testing.Short() {
		folder, base = placeholderAssets(t)
	} else if err != nil {
		t.Fatalf("%v (make test builds it)", err)
	}
	d, err := New(folder, dir, func() (Options, error) { return options, nil })
	must(t, err)
	return d, vm.Spec{Image: base, CPUs: 1, Memory: 256 << 20, Accel: vm.Auto}
}

func skipIfShort(t *testing.T, needs string) {
	t.Helper()
	if testing.Short() {
		t.Skip("needs " + needs)
	}
}

// taped returns a driver whose names are the same in every run.
func taped(t *testing.T, options Options) (*Driver, vm.Spec, client) {
	dir := shortDir(t)
	options.Socket = newTape(t, dir).socket
	d, spec := newDriver(t, dir, options)
	count := 0
	d.random = func() string {
		count++
		return fmt.Sprintf("%08x%04x", crc32.ChecksumIEEE([]byte(t.Name())), count)
	}
	return d, spec, client{options.Socket, options.Project}
}

func statuses(t *testing.T, c client) string {
	t.Helper()
	var instances []instance
	must(t, c.get(t.Context(), "/1.0/instances?recursion=1", &instances))
	var all []string
	for _, i := range instances {
		all = append(all, i.Name[max(0, len(i.Name)-4):]+" "+i.Status)
	}
	slices.Sort(all)
	return strings.Join(all, ", ")
}

// refused starts a VM that must not start, or leave an instance.
func refused(t *testing.T, options Options, parts ...string) {
	t.Helper()
	d, spec, c := taped(t, options)
	_, err := d.Start(t.Context(), spec)
	says(t, err, parts...)
	var all []string
	must(t, (client{socket: c.socket}).get(t.Context(), "/1.0/instances?all-projects=true", &all))
	if len(all) > 0 {
		t.Errorf("left behind: %v", all)
	}
}

func says(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("no %q in the error: %v", part, err)
		}
	}
}

// The board prepares the daemon for each of these.

func TestNoVsock(t *testing.T) {
	refused(t, Options{Project: "hutch"}, "vhost_vsock", "JetPack", "set vm.driver to qemu")
}

func TestNoPool(t *testing.T) { refused(t, Options{Project: "hutch"}, "incus storage create") }

func TestUnknownPool(t *testing.T) {
	refused(t, Options{Project: "hutch", Pool: "fast"}, `no storage pool "fast"`, "one of card")
}

func TestRestrictedProject(t *testing.T) {
	refused(t, Options{Project: "restricted"}, "incus project set restricted restricted.virtual-machines.lowlevel=allow")
}

func TestProjectQuota(t *testing.T) {
	refused(t, Options{Project: "small"}, "create the VM", "limits.memory")
}

func TestLife(t *testing.T) {
	skipIfShort(t, "QEMU, and the arm64 kernel, hutch-guest and base image in lib/")
	d, spec, c := taped(t, Options{Project: "life"})
	spec.Disk = 16 << 20
	expect := func(when, want string) {
		t.Helper()
		if got := statuses(t, c); got != want {
			t.Fatalf("%s, Incus has %q, want %q", when, got, want)
		}
	}
	first, chain := conformance.Start(t, d, spec), checkpoint.Chain(t.TempDir())
	if got := first.Sh("echo kept >note; sync; cat note"); got != "kept" {
		t.Errorf("got %q", got)
	}
	first.SaveAs(chain, 1)
	infos, err := chain.List()
	must(t, err)
	if infos[0].Size < spec.Memory || infos[0].Damage != nil {
		t.Errorf("the checkpoint counts as %+v, want at least the VM's memory", infos[0])
	}
	restore := func() (vm.Machine, error) {
		return d.Restore(t.Context(), first.Origin().Template, vm.Auto, func(sink vm.Sink) error { return chain.Load(1, sink) })
	}
	fork, err := restore()
	must(t, err)
	expect("with a fork", "0002 Running, 0004 Running")
	fork.Close()
	first.Close()
	expect("once parked", "0002 Stopped")

	resumed, err := restore()
	must(t, err)
	t.Cleanup(resumed.Close)
	for _, foreign := range []object{
		{"name": "hutch-00000000beef", "config": object{ownerKey: "another node"}},
		{"name": "copy", "config": object{ownerKey: instanceOf(t, c, resumed).Config[ownerKey]}},
	} {
		foreign["source"], foreign["profiles"] = object{"type": "none"}, []string{}
		foreign["devices"] = object{"root": object{"type": "disk", "path": "/", "pool": "card"}}
		must(t, c.change(t.Context(), http.MethodPost, "/1.0/instances", foreign))
		t.Cleanup(func() { must(t, c.stopInstance(foreign["name"].(string), false)) })
	}

	// The node crashes, and starts again.
	d, _ = newDriver(t, d.dir, Options{Socket: c.socket, Project: c.project})
	prune := func(keep bool) {
		_, err := d.Prune(func(string, time.Time) bool { return keep })
		must(t, err)
	}
	expect("after a crash", "0002 Running, beef Stopped, copy Stopped")
	prune(true)
	expect("with a checkpoint to keep", "0002 Stopped, beef Stopped, copy Stopped")
	prune(false)
	expect("with none", "beef Stopped, copy Stopped")
	if left, _ := filepath.Glob(d.dir + "/*"); !slices.Equal(left, []string{d.dir + "/id"}) {
		t.Errorf("files are left: %v", left)
	}
	if _, err := restore(); !errors.Is(err, vm.ErrUnloadable) {
		t.Errorf("a restore of what is gone: %v", err)
	}
}

func instanceOf(t *testing.T, c client, m vm.Machine) (found instance) {
	must(t, c.get(t.Context(), instancePath(m.(*machine).name), &found))
	return found
}

func TestWithoutADaemon(t *testing.T) {
	dir := shortDir(t)
	d, spec := newDriver(t, dir, Options{Socket: dir + "/none", Project: "hutch"})
	_, err := d.Start(t.Context(), spec)
	says(t, err, "no Incus daemon listens at "+dir+"/none", "vm.incus.socket")
	_, _, err = d.Probe(t.Context(), vm.Emulated)
	says(t, err, "only on KVM")
	says(t, client{}.explain(&net.OpError{Err: os.ErrPermission}), "incus-admin")
}

func TestOnlySuitableDaemonsAreUsed(t *testing.T) {
	suitable := serverInfo{Auth: "trusted", Extensions: []string{"qemu_scriptlet"}}
	suitable.Environment.Architecture, suitable.Environment.Drivers = "aarch64", "lxc | qemu"
	for version, usable := range map[string]bool{
		"": false, "0.7": false, "6.0.3": false, "6.0.4": true, "6.0.11": true, "6.8": false, "6.9": true, "6.10.1": true, "7.0.0": true,
	} {
		suitable.Environment.Version = version
		if (suitable.check() == nil) != usable {
			t.Errorf("version %q: %v", version, suitable.check())
		}
	}
	suitable.Environment.Version = "6.0.4"
	for want, spoil := range map[string]func(*serverInfo){
		"does not trust": func(s *serverInfo) { s.Auth = "untrusted" },
		"update to":      func(s *serverInfo) { s.Extensions = nil },
		"only on arm64":  func(s *serverInfo) { s.Environment.Architecture = "x86_64" },
	} {
		spoiled := suitable
		spoil(&spoiled)
		says(t, spoiled.check(), want)
	}
}

func TestOnlyTheVMsOwnProcessIsLetIn(t *testing.T) {
	path := shortDir(t)
	d, err := listenOnce(path, nil)
	must(t, err)
	defer d.close()
	conn, err := net.Dial("unix", path)
	must(t, err)
	defer conn.Close()
	_, err = d.connFrom(os.Getpid() + 1)
	says(t, err, "connected in place of the VM's")
	_, err = d.connFrom(os.Getpid())
	must(t, err)
	if _, err := net.Dial("unix", path); err == nil {
		t.Error("a second connection was taken")
	}
}

func TestWhatAGuestSaysAfterItsSnapshotIsHeardOnlyIfItResumes(t *testing.T) {
	for _, resumes := range []bool{true, false} {
		ours, guest := net.Pipe()
		v, heard := newPausableConn(ours), make(chan []byte)
		v.setPaused(true)
		go func() {
			all, _ := io.ReadAll(v)
			heard <- all
		}()
		_, err := guest.Write([]byte("late"))
		must(t, errors.Join(err, guest.Close()))
		if resumes {
			v.setPaused(false)
		} else {
			v.Close()
		}
		if got := <-heard; (string(got) == "late") != resumes {
			t.Errorf("resumed: %v; heard %q", resumes, got)
		}
	}
}
