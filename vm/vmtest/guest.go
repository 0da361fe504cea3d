package vmtest

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hutch/hutch/vm/channel"
)

// state is all that a checkpoint keeps of a guest.
type state struct {
	CPUs        int
	Memory      int64
	Files       map[string][]byte // by absolute path; there are no folders
	Processes   []*process        // in the order of their ids, with those that have ended
	Key         string            // of the process that a restored host can attach to again
	Keyed       int               // that process's id
	LastRequest uint64
	Skew        time.Duration // of the guest's clock from the host's
	Seed        [32]byte
}

// guest does the job of hutch-guest, and of the system around it.
type guest struct {
	ctx        context.Context
	end        context.CancelCauseFunc
	statements atomic.Int64 // how many have run

	mu      sync.Mutex
	changed sync.Cond
	paused  bool
	session *channel.Session
	state
}

func newGuest(from state) *guest {
	g := &guest{state: from}
	g.changed.L = &g.mu
	g.ctx, g.end = context.WithCancelCause(context.Background())
	context.AfterFunc(g.ctx, func() {
		g.mu.Lock()
		g.unlock() // wakes all that wait
	})
	return g
}

// lock waits out a pause, so that the state never changes during one.
func (g *guest) lock() {
	g.mu.Lock()
	for g.paused && g.ctx.Err() == nil {
		g.changed.Wait()
	}
}

func (g *guest) unlock() {
	g.changed.Broadcast()
	g.mu.Unlock()
}

// begin lets the processes of a restored guest go on. A guest has only one session, since that owns the channel.
func (g *guest) begin(session *channel.Session) {
	g.lock()
	defer g.unlock()
	g.session = session
	for _, p := range g.Processes {
		go g.run(p)
	}
}

func (g *guest) handle(stream *channel.Stream) {
	switch stream.Kind() {
	case channel.KindWake:
		serve(stream, g.wake)
	case channel.KindExec:
		serve(stream, g.exec)
	case channel.KindGet:
		serve(stream, g.get)
	case channel.KindPut:
		serve(stream, func(_ io.Writer, to channel.Files) error { return g.put(stream, to) })
	default:
		stream.Finish(channel.ErrUnknownKind(stream.Kind()))
	}
}

func serve[Message any](stream *channel.Stream, handler func(io.Writer, Message) error) {
	var message Message
	err := stream.Receive(&message)
	if err == nil {
		err = handler(stream, message)
	}
	stream.Finish(err)
}

func (g *guest) wake(_ io.Writer, wake channel.Wake) error {
	g.lock()
	defer g.unlock()
	g.Skew = time.Until(time.Unix(0, wake.UnixNano))
	copy(g.Seed[:], wake.Seed)
	return nil
}

// exec takes its last argument for a script, as in sh -c SCRIPT.
func (g *guest) exec(stream io.Writer, request channel.Exec) error {
	g.lock()
	defer g.unlock()
	id := g.Keyed
	if request.Key == "" || request.Key != g.Key {
		id = g.spawn(request.Args[len(request.Args)-1])
	}
	if request.Key != "" {
		g.Key, g.Keyed = request.Key, id
	}
	p, offset := g.Processes[id], int(request.Offset)
	if offset > len(p.Output) {
		return errors.New("the host asks for output from beyond its end")
	}
	for g.ctx.Err() == nil && (offset < len(p.Output) || len(p.Script) > 0) {
		unsent := p.Output[offset:]
		if len(unsent) == 0 {
			g.changed.Wait()
			continue
		}
		g.unlock()
		_, err := stream.Write(unsent)
		g.lock()
		if err != nil {
			return err
		}
		offset += len(unsent)
	}
	return context.Cause(g.ctx)
}

// get packs the contents of a folder.
func (g *guest) get(stream io.Writer, files channel.Files) error {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	g.lock()
	for _, name := range g.list(files.Path) {
		content := g.Files[files.Path+"/"+name]
		_ = archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}) // Close reports a failure
		_, _ = archive.Write(content)
	}
	g.unlock()
	if err := archive.Close(); err != nil {
		return err
	}
	_, err := packed.WriteTo(stream)
	return err
}

// put unpacks the regular files of a tar.
func (g *guest) put(stream io.Reader, to channel.Files) error {
	for archive := tar.NewReader(stream); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, stream)
			return err
		} else if err != nil {
			return err
		}
		content, err := io.ReadAll(archive)
		if err != nil {
			return err
		}
		if header.Typeflag == tar.TypeReg {
			g.lock()
			g.Files[to.Path+"/"+header.Name] = content
			g.unlock()
		}
	}
}

// list returns the names of the files below a folder, in order.
func (g *guest) list(dir string) (names []string) {
	for _, file := range slices.Sorted(maps.Keys(g.Files)) {
		if name, below := strings.CutPrefix(file, dir+"/"); below {
			names = append(names, name)
		}
	}
	return names
}
