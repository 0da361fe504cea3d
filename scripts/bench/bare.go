package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/hutch/hutch/internal/osutil"
	"github.com/hutch/hutch/scripts/internal/must"
	"github.com/hutch/hutch/vm/channel"
)

// vmCommands returns the command lines of the QEMU processes on the node's templates.
func (b *bench) vmCommands() map[process][]string {
	found := map[process][]string{}
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		if line, _ := os.ReadFile(path); bytes.Contains(line, []byte("mem-path="+b.Home())) {
			pid := must.Get(strconv.Atoi(filepath.Base(filepath.Dir(path))))
			found[process(pid)] = strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")
		}
	}
	return found
}

// bareCommand is what hutch runs for the base image, less its sandbox, and loading at once.
func (b *bench) bareCommand() []string {
	id := b.Run("run", "-d", "--", "sleep", "999")
	defer b.Run("cancel", id)
	b.Run("exec", id, "--", "true")
	commands := slices.Collect(maps.Values(b.vmCommands()))
	if len(commands) != 1 {
		must.Failf("%d VMs to copy", len(commands))
	}
	args := commands[0]
	at := slices.Index(args, "-sandbox")
	args = slices.Delete(args, at, at+2)
	return append(args[:slices.Index(args, "-S")], "-incoming", "fd:5")
}

// bare is QEMU with nothing of hutch's around it but the guest.
type bare struct {
	cmd           *exec.Cmd
	monitor, port *net.UnixConn
	replies       *bufio.Scanner
	guest         *channel.Session
}

func socketPair() (*net.UnixConn, *os.File) {
	ours, theirs, err := osutil.SocketPair()
	must.Do(err)
	return ours, theirs
}

// startBare restores the template.
func startBare(args []string) *bare {
	ram := regexp.MustCompile(`mem-path=([^,]+)`).FindStringSubmatch(strings.Join(args, " "))[1]
	devices := must.Get(os.Open(filepath.Join(filepath.Dir(ram), "devices")))
	defer devices.Close()
	monitor, theirMonitor := socketPair()
	defer theirMonitor.Close()
	port, theirPort := socketPair()
	defer theirPort.Close()
	vm := &bare{cmd: exec.Command(args[0], args[1:]...), monitor: monitor, port: port, replies: bufio.NewScanner(monitor)}
	vm.cmd.ExtraFiles, vm.cmd.Stderr = []*os.File{theirMonitor, theirPort, devices}, os.Stderr
	must.Do(vm.cmd.Start())
	defer func() {
		if vm.guest == nil {
			vm.close()
		}
	}()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	vm.ask("qmp_capabilities", "{}")
	vm.poll("query-status", "running")
	vm.guest = must.Get(channel.Connect(ctx, port, 1, func(*channel.Stream) {}))
	return vm
}

func (vm *bare) close() {
	_ = vm.cmd.Process.Kill()
	_ = vm.cmd.Wait()
	vm.monitor.Close()
}

func (vm *bare) exec(args []string) *channel.Stream {
	return must.Get(vm.guest.Open(context.Background(), channel.KindExec, channel.Exec{Args: args, Dir: channel.TaskDir}))
}

func (vm *bare) run(args ...string) {
	stream := vm.exec(args)
	defer stream.Close()
	if exit := must.Get(stream.Output(func(channel.Record) error { return nil })); exit.Code != 0 {
		must.Failf("%q: %+v", args, exit)
	}
}

// begin leaves a command running once it has printed something.
func (vm *bare) begin(args ...string) {
	if record := must.Get(channel.ReadRecord(vm.exec(args))); record.Type != channel.Stdout {
		must.Failf("%q: %s", args, record.Data)
	}
}

// ask runs a QMP command, and passes any descriptors with it. It returns the status in the reply, if that has one.
func (vm *bare) ask(command, arguments string, fds ...int) (status string) {
	var rights []byte
	if len(fds) > 0 {
		rights = syscall.UnixRights(fds...)
	}
	_ = vm.monitor.SetDeadline(time.Now().Add(time.Minute))
	_, _, err := vm.monitor.WriteMsgUnix(fmt.Appendf(nil, `{"execute": %q, "arguments": %s}`, command, arguments), rights, nil)
	must.Do(err)
	for vm.replies.Scan() {
		var reply struct {
			Return *struct{ Status string }
			Error  json.RawMessage
		}
		must.Do(json.Unmarshal(vm.replies.Bytes(), &reply))
		if reply.Error != nil {
			must.Failf("%s: %s", command, reply.Error)
		}
		if reply.Return != nil {
			return reply.Return.Status
		}
	}
	must.Failf("QEMU did not answer %s", command)
	return ""
}

func (vm *bare) poll(query, want string) {
	for deadline := time.Now().Add(time.Minute); vm.ask(query, "{}") != want; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			must.Failf("%s never said %s", query, want)
		}
	}
}

// fullSave is QEMU's own way to save, at full speed and with no sync. It returns the pause.
func (vm *bare) fullSave(to *os.File) time.Duration {
	vm.ask("migrate-set-parameters", `{"max-bandwidth": 100000000000}`)
	vm.ask("getfd", `{"fdname": "save"}`, int(to.Fd()))
	return timed(func() {
		vm.ask("stop", "{}")
		vm.ask("migrate", `{"uri": "fd:save"}`)
		vm.poll("query-migrate", "completed")
	})
}
