package guest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/vm/channel"
)

// process is one command, with init's ends of its standard input and output.
type process struct {
	// Set by spawn.
	pid      int
	terminal bool
	stdin    *os.File // nil if it takes no input
	outputs  map[channel.RecordType]*os.File
	output   *backlog

	ended atomic.Bool
}

func (p *process) spawn(request channel.Exec) error {
	if len(request.Args) == 0 {
		return errors.New("no command to run")
	}
	user, err := findUser(request.User)
	if err != nil {
		return err
	}
	env := environment(request, user.home)
	program, err := findProgram(request.Args[0], env)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(request.Dir, 0o755); err != nil {
		return err
	}
	trustOwnBundles(env)
	linkNSSDatabase(variable(env, "HOME"), user.uid, user.gid)
	p.terminal = request.TTY
	connect := p.connectPipes
	if p.terminal {
		connect = p.connectTerminal
	}
	theirs, err := connect(request.Stdin)
	if err != nil {
		return err
	}
	fds := make([]uintptr, len(theirs))
	for i, file := range theirs {
		defer file.Close()
		fds[i] = file.Fd()
		if user.uid != 0 && (i > 0 || request.Stdin) {
			_ = file.Chown(int(user.uid), int(user.gid)) // so that it can open /dev/stdout
		}
	}
	p.pid, err = syscall.ForkExec(program, request.Args, &syscall.ProcAttr{
		Dir: request.Dir, Env: env, Files: fds,
		Sys: &syscall.SysProcAttr{
			Setsid: true, Setctty: p.terminal,
			Credential: &syscall.Credential{Uid: user.uid, Gid: user.gid, Groups: user.groups},
		},
	})
	if err != nil && program == "/bin/sh" {
		return fmt.Errorf("the image has no shell, so give the command as a list: start /bin/sh: %w", err)
	}
	if err != nil {
		return fmt.Errorf("start %s: %w", program, err)
	}
	return nil
}

func (p *process) connectPipes(input bool) (theirs [3]*os.File, err error) {
	if input {
		theirs[0], p.stdin, err = os.Pipe()
	} else {
		theirs[0], err = os.Open(os.DevNull)
	}
	var outErr, errErr error
	p.outputs = map[channel.RecordType]*os.File{}
	p.outputs[channel.Stdout], theirs[1], outErr = os.Pipe()
	p.outputs[channel.Stderr], theirs[2], errErr = os.Pipe()
	return theirs, errors.Join(err, outErr, errErr)
}

func (p *process) connectTerminal(bool) (theirs [3]*os.File, err error) {
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return theirs, err
	}
	p.stdin = os.NewFile(uintptr(fd), "terminal")
	p.outputs = map[channel.RecordType]*os.File{channel.Stdout: p.stdin}
	p.resize(24, 80)
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	if err := errors.Join(err, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0)); err != nil {
		return theirs, err
	}
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	return [3]*os.File{terminal, terminal, terminal}, err
}

func (p *process) resize(rows, columns uint16) {
	withFD(p.stdin, func(fd int) {
		_ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: columns})
	})
}

// withFD is File.Fd without the switch to blocking mode.
func withFD(file *os.File, use func(fd int)) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) })
	}
}

func (p *process) copyInput(stream *channel.Stream) {
	for {
		record, err := channel.ReadRecord(stream)
		switch {
		case err != nil:
			return
		case p.stdin == nil:
		case record.Type == channel.Resize && p.terminal && len(record.Data) == 4:
			p.resize(binary.LittleEndian.Uint16(record.Data), binary.LittleEndian.Uint16(record.Data[2:]))
		case record.Type != channel.Stdin:
		case len(record.Data) > 0:
			_, _ = p.stdin.Write(record.Data) // a process may leave its input unread
		case p.terminal:
			_, _ = p.stdin.WriteString("\x04")
		default:
			p.stdin.Close()
		}
	}
}

// watch passes on the process's output, and then its exit.
func (p *process) watch(died <-chan syscall.WaitStatus, memory *memoryGuard) {
	var drained sync.WaitGroup
	for typ, file := range p.outputs {
		drained.Add(1)
		go p.copyOutput(typ, file, drained.Done)
	}
	status := <-died
	p.ended.Store(true)
	for _, file := range p.outputs {
		_ = file.SetReadDeadline(time.Now())
	}
	drained.Wait()
	if p.stdin != nil && !p.terminal {
		p.stdin.Close()
	}

	exit := channel.Exit{Code: status.ExitStatus(), HasOut: !isEmpty(channel.OutDir)}
	if status.Signaled() {
		exit.Code, exit.Reason = 128+int(status.Signal()), "ended by "+unix.SignalName(status.Signal())
	}
	if exit.Code != 0 {
		exit.Reason = memory.explain(exit.Reason)
	}
	p.output.finish(exit)
}

// copyOutput copies one output. A step ends with its main process, so what is in the
// pipe by then is kept. Later output, from what it left in the background, is
// read and dropped, so that those processes live on.
func (p *process) copyOutput(typ channel.RecordType, file *os.File, drained func()) {
	defer file.Close()
	buffer := make([]byte, channel.MaxRecord)
	for {
		n, err := file.Read(buffer)
		p.output.add(typ, buffer[:n])
		if err != nil {
			break
		}
	}
	withFD(file, func(fd int) {
		const largestPipe = 1 << 20
		for range largestPipe / channel.MaxRecord {
			n, _ := unix.Read(fd, buffer)
			if n <= 0 {
				return
			}
			p.output.add(typ, buffer[:n])
		}
	})
	drained()
	for !p.ended.Load() && p.terminal {
		time.Sleep(10 * time.Millisecond) // closing a terminal would hang up on its process
	}
	for err := file.SetReadDeadline(time.Time{}); err == nil; {
		_, err = file.Read(buffer)
	}
}

// abandon ends a process whose caller has gone.
func (p *process) abandon() {
	p.output.discard()
	if p.pid > 0 && !p.ended.Load() {
		_ = unix.Kill(-p.pid, unix.SIGKILL)
	}
}
