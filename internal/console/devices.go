package console

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/httpapi"
	"github.com/hutch/hutch/internal/store"
)

const (
	linkLife    = 10 * time.Minute
	revokeGrace = 30 * time.Second
	maxLinks    = 64
	maxDevices  = 256
)

// pairings are the links that are out, and the browsers that have used one. Only hashes of their tokens are kept.
type pairings struct {
	path string
	now  func() time.Time

	mu     sync.Mutex
	stored *pairingFile    // nil until it is read
	links  map[string]link // by hash; a restart voids them
	// revoked is when a browser was last revoked. The console stays up for revokeGrace after that, so that the page finds out.
	revoked time.Time
}

type pairingFile struct {
	// Port is the one chosen where none is configured. A browser's pairing holds for one port.
	Port    int      `json:"port,omitempty"`
	Devices []device `json:"devices"`
}

type device struct {
	api.Device
	Cookie string `json:"cookie"`
	Proof  string `json:"proof,omitempty"` // the hash of a second secret, which its pages send in a header
}

type link struct {
	uid     uint32
	person  string
	expires time.Time
}

func hash(token string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(token))) }

func (p *pairings) file() durable.JSONFile {
	return durable.JSONFile{Path: p.path, Format: 1, Spare: true}
}

// read returns what is stored, which the caller must not change.
func (p *pairings) read() (pairingFile, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.readLocked()
}

func (p *pairings) readLocked() (pairingFile, error) {
	if p.stored != nil {
		return *p.stored, nil
	}
	var file pairingFile
	if err := p.file().Load(&file); errors.Is(err, durable.ErrBadJSON) {
		return pairingFile{}, fmt.Errorf("%w: remove it, and pair your browsers again", err)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return pairingFile{}, err
	}
	p.stored = &file
	return file, nil
}

func (p *pairings) change(edit func(*pairingFile) error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	file, err := p.readLocked()
	if err != nil {
		return err
	}
	file.Devices = slices.Clone(file.Devices)
	if err := edit(&file); err != nil {
		return err
	}
	if err := p.file().Save(file); err != nil {
		return err
	}
	p.stored = &file
	return nil
}

// invite returns the token of a new link.
func (p *pairings) invite(uid uint32, person string) (string, link, error) {
	p.lastExpiry()
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.links) >= maxLinks {
		return "", link{}, fmt.Errorf("%d links are unused: use one, or wait %v for them to expire", maxLinks, linkLife)
	}
	token, made := rand.Text(), link{uid, person, p.now().Add(linkLife)}
	p.links[hash(token)] = made
	return token, made, nil
}

func (p *pairings) withdraw(token string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.links, hash(token))
}

// lastExpiry forgets the links that have expired, and says when the rest, and any revokeGrace, will have. It is zero if none is left.
func (p *pairings) lastExpiry() (last time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.links, func(_ string, l link) bool { return !p.now().Before(l.expires) })
	if end := p.revoked.Add(revokeGrace); p.now().Before(end) {
		last = end
	}
	for _, l := range p.links {
		if l.expires.After(last) {
			last = l.expires
		}
	}
	return last
}

// pair uses up a link for a device with these secrets. It is audited first, or refused.
func (p *pairings) pair(token, name, cookie, proof string, audit auditor) error {
	return p.change(func(file *pairingFile) error {
		l, ok := p.links[hash(token)]
		if !ok || !p.now().Before(l.expires) {
			return httpapi.Errorf(http.StatusUnauthorized, "this link has been used, or has expired")
		}
		if len(file.Devices) >= maxDevices {
			return httpapi.Errorf(http.StatusForbidden, "%d browsers are paired already (see hutch console ls)", maxDevices)
		}
		d := device{Device: api.Device{ID: store.NewID(), Name: name, Person: l.person, UID: l.uid, Paired: p.now().UTC()}, Cookie: hash(cookie)}
		if proof != "" {
			d.Proof = hash(proof)
		}
		if err := audit(l.person, fmt.Sprintf("pair browser %s (%s) with the console", d.ID, name)); err != nil {
			return err
		}
		delete(p.links, hash(token))
		file.Devices = append(file.Devices, d)
		return nil
	})
}

func (p *pairings) find(cookie, proof string) (api.Device, error) {
	file, err := p.read()
	if err != nil {
		return api.Device{}, err
	}
	cookie, proof = hash(cookie), hash(proof)
	for _, d := range file.Devices {
		if d.Cookie == cookie && (d.Proof == "" || d.Proof == proof) {
			return d.Device, nil
		}
	}
	return api.Device{}, errUnpaired
}

// Devices lists the paired browsers.
func (s *Service) Devices() ([]api.Device, error) {
	file, err := s.pairings.read()
	devices := []api.Device{}
	for _, d := range file.Devices {
		devices = append(devices, d.Device)
	}
	return devices, err
}

// Revoke signs a browser out for good, even while that cannot be audited.
func (s *Service) Revoke(id, by string) error {
	if err := s.pairings.change(func(file *pairingFile) error {
		at := slices.IndexFunc(file.Devices, func(d device) bool { return d.ID == id })
		if at < 0 {
			return fmt.Errorf("paired browser %s: %w (see hutch console ls)", id, store.ErrNotFound)
		}
		file.Devices, s.pairings.revoked = slices.Delete(file.Devices, at, at+1), s.pairings.now()
		return nil
	}); err != nil {
		return err
	}
	s.reconfigured.Raise()
	return s.Audit(by, "revoke browser "+id+" from the console")
}

// deviceName tells browsers apart in a list, in hutch's own words.
func deviceName(userAgent string) string {
	first := func(otherwise string, names ...string) string {
		for _, name := range names {
			if strings.Contains(userAgent, strings.TrimSuffix(name, "e")) { // Edge says Edg
				return name
			}
		}
		return otherwise
	}
	return first("A browser", "Firefox", "Edge", "Chrome", "Safari") + " on " + first("some device", "iPhone", "iPad", "Android", "Windows", "Mac", "Linux")
}
