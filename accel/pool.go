package accel

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/internal/notify"
)

// program is what runs in a process: hutch-infer or llama-server.
type program interface {
	// provider names what runs a model, or is empty unless this program has it loaded.
	provider(m *model.Model) string
	// close frees what the node holds for it, once its process has ended.
	close()
}

// member is a process in the pool. It serves one owner, whom its launch names.
type member struct {
	*process
	program  program
	launch   Launch
	model    string // the one that it was started for; empty for hutch-infer
	reserved int64  // the memory that it is counted with at least, since it may not have taken it yet

	// Guarded by pool.mu.
	busy    bool
	retired bool // it takes no more calls
	idle    *time.Timer
}

func (m *member) memory() int64 { return max(privateMemory(m.Pid), m.reserved) }

// pool holds the processes that run models. It keeps them within one limit of memory, and ends those that are idle.
type pool struct {
	freed notify.Signal // a member has ended

	mu      sync.Mutex
	members []*member // the one used longest ago is first
	waiting int       // calls that need memory which a busy member has
	closed  bool
}

var errStopping = errors.New("the node is stopping")

// take marks the owner's process for a model as busy. It returns nil if there is none that was started in this way.
func (p *pool) take(launch Launch, model string) *member {
	p.mu.Lock()
	defer p.mu.Unlock()
	at := slices.IndexFunc(p.members, func(m *member) bool { return m.launch.Owner == launch.Owner && m.model == model })
	if at < 0 {
		return nil
	}
	m := p.members[at]
	if m.retired || m.hasExited() || !m.launch.equal(launch) {
		p.remove(m)
		return nil
	}
	m.busy = true
	m.idle.Stop()
	p.members = append(slices.Delete(p.members, at, at+1), m)
	return m
}

// add takes in a process that has just started, as busy.
func (p *pool) add(m *member) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	m.busy, p.members = true, append(p.members, m)
	if p.closed {
		p.remove(m)
		return errStopping
	}
	return nil
}

// addExpendable takes in a process that serves no call. It is the first to be ended when memory runs short.
func (p *pool) addExpendable(m *member) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.members = slices.Insert(p.members, 0, m)
	if p.closed {
		p.remove(m)
		return errStopping
	}
	return nil
}

// retire gives the owner's next call a new hutch-infer.
func (p *pool) retire(owner string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, m := range p.members {
		if m.launch.Owner == owner && m.model == "" {
			m.retired = true
		}
	}
}

// release ends a busy member after it has been idle for some time, or at once if another call waits for its memory.
func (p *pool) release(m *member, idle time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	m.busy = false
	if idle == 0 || p.waiting > 0 || p.closed || m.hasExited() {
		p.remove(m)
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(idle, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if !m.busy && m.idle == timer {
			p.remove(m)
		}
	})
	m.idle = timer
}

// remove needs p.mu.
func (p *pool) remove(m *member) {
	if at := slices.Index(p.members, m); at >= 0 {
		m.stop()
		m.program.close()
		p.members = slices.Delete(p.members, at, at+1)
		p.freed.Raise()
	}
}

// shrink ends idle members until all take no more than some memory, and reports whether they do. It needs p.mu.
func (p *pool) shrink(to int64) bool {
	for {
		var used int64
		for _, m := range p.members {
			used += m.memory()
		}
		at := slices.IndexFunc(p.members, func(m *member) bool { return !m.busy })
		if used <= to || at < 0 {
			return used <= to
		}
		p.remove(p.members[at])
	}
}

// fits is shrink for a caller without the lock.
func (p *pool) fits(limit int64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.shrink(limit)
}

// makeRoom returns once all members take no more than some memory, or own is the only one left. That may be nil.
func (p *pool) makeRoom(ctx context.Context, own *member, to int64) (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for err == nil && !p.shrink(to) && slices.ContainsFunc(p.members, func(m *member) bool { return m != own }) {
		freed := p.freed.Next()
		p.waiting++
		p.mu.Unlock()
		err = notify.Wait(ctx, freed)
		p.mu.Lock()
		p.waiting--
	}
	return err
}

// alive returns the members whose processes run.
func (p *pool) alive() []*member {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.members), (*member).hasExited)
}

// close ends every process. A call that is under way fails.
func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for len(p.members) > 0 {
		p.remove(p.members[0])
	}
}
