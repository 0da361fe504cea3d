package accel

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"

	"github.com/hutch/hutch/internal/errno"
)

const (
	// A session beyond maxSessions evicts the least recently used one, whose process has most likely died.
	maxSessions  = 256
	maxResources = 16 // in one session
	maxReference = 80 // a digest is 71 bytes
	maxMemo      = 1 << 20
)

// sessions holds a task's vAccel session and resource ids. An id stands only for a model's name, and the grant is checked at
// each call. So it is safe to have the guest keep a copy, the memo, across a restore.
type sessions struct {
	mu      sync.Mutex
	all     []*session // the one used longest ago is first
	version uint32     // counts the changes
}

type session struct {
	ID        int64      `json:"id"`
	Resources []resource `json:"resources,omitempty"`
}

// resource lives while any session holds it.
type resource struct {
	ID    int64  `json:"id"`
	Model string `json:"model"`
}

// memo returns the sessions as JSON, or nil if they are still at version since.
func (s *sessions) memo(since uint32) (memo []byte, version uint32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.version != since {
		memo, _ = json.Marshal(s.all)
	}
	return memo, s.version
}

func (s *sessions) currentVersion() uint32 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.version
}

// adopt loads the memo of a restored guest. It is ignored if the node already has sessions of this task, since those are newer.
func (s *sessions) adopt(memo []byte, version uint32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []*session
	invalid := func(one *session) bool { return one == nil || len(one.Resources) > maxResources }
	if s.version == 0 && json.Unmarshal(memo, &all) == nil && len(all) <= maxSessions && !slices.ContainsFunc(all, invalid) {
		s.all, s.version = all, version
	}
}

// newID is random, so that an id from another task, or from after a rewind, means nothing here.
func (s *sessions) newID() int64 {
	for {
		id := rand.Int64N(math.MaxInt32) + 1
		if _, taken := s.resource(id); !taken && !slices.ContainsFunc(s.all, func(one *session) bool { return one.ID == id }) {
			return id
		}
	}
}

func (s *sessions) resource(id int64) (resource, bool) {
	for _, one := range s.all {
		if at := one.find(id); at >= 0 {
			return one.Resources[at], true
		}
	}
	return resource{}, false
}

func (s *session) find(id int64) int {
	return slices.IndexFunc(s.Resources, func(r resource) bool { return r.ID == id })
}

func (s *sessions) create() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := s.newID()
	s.all = append(s.all[max(len(s.all)+1-maxSessions, 0):], &session{ID: id})
	s.version++
	return id
}

// with calls use on a session under the lock, and marks the session as the most recently used.
func (s *sessions) with(id int64, use func(*session) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := slices.IndexFunc(s.all, func(one *session) bool { return one.ID == id })
	if at < 0 {
		return errno.New(syscall.ENOENT, "this task has no session %d", id)
	}
	found := s.all[at]
	s.all = append(slices.Delete(s.all, at, at+1), found)
	return use(found)
}

func (s *sessions) check(id int64) error { return s.with(id, func(*session) error { return nil }) }

func (s *sessions) destroy(id int64) error {
	return s.with(id, func(*session) error {
		s.all = s.all[:len(s.all)-1]
		s.version++
		return nil
	})
}

// register attaches a resource to a session: a new one for the model if id is not above 0.
func (s *sessions) register(sessionID, id int64, model string) (int64, error) {
	err := s.with(sessionID, func(to *session) error {
		r, exists := s.resource(id)
		switch {
		case id <= 0:
			r = resource{s.newID(), model}
		case !exists:
			return errno.New(syscall.ENOENT, "this task has no resource %d", id)
		case to.find(id) >= 0:
			return nil
		}
		if len(to.Resources) == maxResources {
			return errno.New(syscall.ENOSPC, "a session holds at most %d resources (unregister one)", maxResources)
		}
		id, to.Resources = r.ID, append(to.Resources, r)
		s.version++
		return nil
	})
	return id, err
}

func notRegistered(id, sessionID int64) error {
	return errno.New(syscall.ENOENT, "resource %d is not registered with session %d", id, sessionID)
}

func (s *sessions) unregister(sessionID, id int64) error {
	return s.with(sessionID, func(from *session) error {
		at := from.find(id)
		if at < 0 {
			return notRegistered(id, sessionID)
		}
		from.Resources = slices.Delete(from.Resources, at, at+1)
		s.version++
		return nil
	})
}

// model is what one of a session's resources selects.
func (s *sessions) model(sessionID, id int64) (model string, err error) {
	err = s.with(sessionID, func(one *session) error {
		at := one.find(id)
		if at < 0 {
			return notRegistered(id, sessionID)
		}
		model = one.Resources[at].Model
		return nil
	})
	return model, err
}

// latestModel is the one that a session registered last, or empty.
func (s *sessions) latestModel(sessionID int64) (model string, err error) {
	err = s.with(sessionID, func(one *session) error {
		if len(one.Resources) > 0 {
			model = one.Resources[len(one.Resources)-1].Model
		}
		return nil
	})
	return model, err
}
