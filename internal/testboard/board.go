// Package testboard gives a test an emulated arm64 board with a working KVM.
// The board has no network card: it reaches only the loopback ports that the test forwards.
package testboard

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hutch/hutch/internal/osutil"
	"github.com/hutch/hutch/vm/channel"
)

// Timeout bounds each wait. The board is slow, and many times slower on a busy machine.
const Timeout = 20 * time.Minute

// Files is where the board finds Options.Files.
const Files = "/media/host"

// DiskDevice is where the board finds Options.Disk.
const DiskDevice = "/dev/vdc"

// Options says which board to make.
type Options struct {
	System string // the folder that scripts/board/system.sh has made
	GIC    string // 2 is a Pi's interrupt controller, and 3 an Orin's
	Files  string // what Pack has made
	// Bare makes a board that boots in seconds: the agent is its init, and leaves its clock alone.
	Bare     bool
	Disk     *Disk // optional
	AppArmor bool
}

// Board is running until it is cut or its test ends. What it writes is thrown away, but for Options.Disk.
type Board struct {
	// Set by Boot.
	session *channel.Session
	bare    bool
	cut     func()

	wasCut    atomic.Bool
	forwarded sync.Map // the ports that the board may reach
}

// Pack adds the board's agent to a folder, and makes the file image of it.
func Pack(t testing.TB, folder, image string) string {
	t.Helper()
	onHost(t, "env", "GOARCH=arm64", "CGO_ENABLED=0", "go", "build", "-trimpath", "-ldflags=-s -w",
		"-o", filepath.Join(folder, "testboard"), "github.com/hutch/hutch/internal/testboard/agent")
	mkfs(t, "-O", "^has_journal,^metadata_csum", "-d", folder, image, "2G")
	return image
}

// Boot returns once the board's agent answers.
func Boot(t testing.TB, o Options) *Board {
	t.Helper()
	dir := t.TempDir()
	conn, theirs := socketPair(t)
	console, err := os.Create(filepath.Join(dir, "console"))
	must(t, err)
	defer console.Close()
	qemu := exec.Command("qemu-system-aarch64", o.arguments()...)
	qemu.Env = append(os.Environ(), "TMPDIR="+dir)
	qemu.Stdout, qemu.Stderr, qemu.ExtraFiles = console, console, []*os.File{theirs}
	// In a session of its own, as hutch's VMs are, it gets the same share of a busy machine as they do.
	qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setsid: true}
	var serving sync.WaitGroup
	if o.Disk != nil {
		nbd, theirs := socketPair(t)
		qemu.ExtraFiles = append(qemu.ExtraFiles, theirs)
		serving.Go(func() {
			if err := o.Disk.serve(nbd); errors.Is(err, errUnsupported) {
				t.Error(err)
			}
		})
	}
	err = qemu.Start()
	for _, theirs := range qemu.ExtraFiles {
		theirs.Close()
	}
	must(t, err)
	b := &Board{bare: o.Bare, cut: sync.OnceFunc(func() {
		_ = qemu.Process.Kill() // it may have ended already
		_ = qemu.Wait()
		serving.Wait()
	})}
	t.Cleanup(func() {
		wasCut := b.wasCut.Load()
		b.Cut()
		if t.Failed() && !wasCut {
			said, _ := os.ReadFile(console.Name())
			t.Logf("the board's console ends:\n%s", said[max(0, len(said)-4096):])
		}
	})

	ctx, cancel := context.WithTimeout(t.Context(), Timeout)
	defer cancel()
	must(t, channel.AwaitBoot(ctx, conn))
	b.session, err = channel.Connect(ctx, conn, 256, b.forward)
	must(t, err)
	return b
}

// Cut takes the power away. Once it returns, nothing more reaches Options.Disk.
func (b *Board) Cut() {
	b.wasCut.Store(true)
	b.cut()
}

// Gone is closed once the board has stopped.
func (b *Board) Gone() <-chan struct{} { return b.session.Context().Done() }

func (o Options) arguments() []string {
	args := []string{
		"-nodefaults", "-no-user-config", "-display", "none", "-nic", "none", "-no-reboot", "-serial", "stdio",
		"-machine", "virt,virtualization=on,acpi=off,gic-version=" + o.GIC, "-cpu", "cortex-a72", "-accel", "tcg,thread=single",
		"-kernel", filepath.Join(o.System, "kernel"), "-initrd", filepath.Join(o.System, "initramfs"),
		"-chardev", "socket,id=agent,fd=3", "-device", "virtio-serial-device", "-device", "virtserialport,chardev=agent,nr=1",
	}
	kernelOptions := "console=ttyAMA0 quiet panic=-1 mitigations=off nokaslr init_on_alloc=0 cryptomgr.notests audit=0 "
	if !o.AppArmor {
		kernelOptions += "apparmor=0 "
	}
	// Time is counted in instructions, so no timeout on the board depends on how busy this machine is.
	if o.Bare {
		args = append(args, "-m", "1G", "-icount", "shift=1", "-append", kernelOptions+"board_init="+Files+"/testboard")
	} else {
		args = append(args, "-m", "2G", "-icount", "shift=2", "-append", kernelOptions+"systemd.unit=testboard.service")
	}
	// The board numbers its disks from the last one back.
	if o.Disk != nil {
		args = append(args, "-blockdev", "nbd,node-name=card,server.type=fd,server.str=4",
			"-device", "virtio-blk-device,drive=card,write-cache=on,logical_block_size=4096,physical_block_size=4096")
	}
	for i, disk := range []string{o.Files, filepath.Join(o.System, "disk")} {
		args = append(args, "-drive", fmt.Sprintf("if=none,id=disk%d,format=raw,snapshot=on,file=%s", i, disk),
			"-device", fmt.Sprint("virtio-blk-device,drive=disk", i))
	}
	return args
}

func mkfs(t testing.TB, args ...string) {
	t.Helper()
	onHost(t, append([]string{"env", "PATH=" + os.Getenv("PATH") + ":/usr/sbin:/sbin", "mkfs.ext4", "-q"}, args...)...)
}

func socketPair(t testing.TB) (ours net.Conn, theirs *os.File) {
	t.Helper()
	ours, theirs, err := osutil.SocketPair()
	must(t, err)
	t.Cleanup(func() { ours.Close() })
	return ours, theirs
}

func onHost(t testing.TB, args ...string) {
	t.Helper()
	if output, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", args, err, output)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
