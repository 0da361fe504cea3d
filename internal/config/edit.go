package config

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"syscall"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/yamlfile"
)

// storedCA matches the files that nameCA names by their content.
var storedCA = regexp.MustCompile(`^ca-[0-9a-f]{16}\.pem$`)

func nameCA(certificates []byte) string {
	sum := sha256.Sum256(certificates)
	return fmt.Sprintf("ca-%x.pem", sum[:8])
}

// SetHost adds or replaces an entry under hosts. The certificates in caPEM, if any, are stored
// beside the file as its CA. Nothing is written unless the result is valid.
func (f *File) SetHost(name string, h api.HostSettings, caPEM []byte) error {
	key, err := canonicalHostPort(name)
	if err != nil {
		return err
	}
	h.Roots = nil
	if len(caPEM) > 0 {
		if caPEM, err = certificatesIn(caPEM); err != nil {
			return fmt.Errorf("the CA of %s: %w", key, err)
		}
		h.CA = nameCA(caPEM)
	}
	alone := api.HostSettings{Address: h.Address, Pin: h.Pin}
	if err := normalizeHost(&alone, "", nil); err != nil {
		return fmt.Errorf("host %s: %w", key, err)
	}
	h.Address, h.Pin = alone.Address, alone.Pin
	return f.edit(func(dir string, data []byte) error { return f.editHost(dir, data, key, &h, caPEM) })
}

// RemoveHost removes an entry under hosts, and the CA that SetHost stored for it alone.
func (f *File) RemoveHost(name string) error {
	key, err := canonicalHostPort(name)
	if err != nil {
		return err
	}
	return f.edit(func(dir string, data []byte) error { return f.editHost(dir, data, key, nil, nil) })
}

// editHost sets the entry to h, or removes it if h is nil.
func (f *File) editHost(dir string, data []byte, key string, h *api.HostSettings, caPEM []byte) (err error) {
	before := Default()
	if err := yamlfile.Decode(f.path, data, before); err != nil {
		return err
	}
	old, found := "", false
	same := func(name string) bool {
		canonical, err := canonicalHostPort(name)
		if err != nil || canonical != key {
			return false
		}
		old, found = before.Hosts[name].CA, true
		return true
	}
	var value any
	if h != nil {
		value = h
	}
	if data, err = yamlfile.SetEntry(f.path, data, "hosts", key, same, value); err != nil {
		return err
	}
	if h == nil && !found {
		return fmt.Errorf("%s lists no host %s (%s)", f.path, key, removeHint(key, sortedKeys(before.Hosts)))
	}
	if !onlyHostsDiffer(before, data) {
		return fmt.Errorf("%s cannot be rewritten without changing other keys (edit hosts by hand)", f.path)
	}
	after, err := parse(f.path, data, func(path string) ([]byte, error) {
		if len(caPEM) > 0 && path == resolve(dir, h.CA) {
			return caPEM, nil
		}
		return readFile(path)
	})
	if err != nil {
		return err
	}
	// The CA goes first: a crash between the two leaves a spare file, not a broken configuration.
	if len(caPEM) > 0 {
		if err := ReplaceFile(resolve(dir, h.CA), caPEM, f.path); err != nil {
			return err
		}
	}
	if err := ReplaceFile(f.path, data, f.path); err != nil {
		return err
	}
	after.dropUnusedCA(dir, old)
	return nil
}

// onlyHostsDiffer guards against an edit that reaches further, as one to an anchored value would.
func onlyHostsDiffer(before *Config, edited []byte) bool {
	after := Default()
	err := yamlfile.Decode("", edited, after)
	after.Hosts = before.Hosts
	return err == nil && reflect.DeepEqual(before, after)
}

func removeHint(key string, listed []string) string {
	if len(listed) == 0 {
		return "it lists none"
	}
	return text.Hint(key, listed)
}

func (c *Config) dropUnusedCA(dir, name string) {
	for _, host := range c.Hosts {
		if resolve(dir, host.CA) == resolve(dir, name) {
			return
		}
	}
	for _, broker := range c.Brokers {
		if resolve(dir, broker.CA) == resolve(dir, name) {
			return
		}
	}
	if storedCA.MatchString(name) {
		_ = os.Remove(resolve(dir, name)) // a spare file does no harm
	}
}

// lockDir keeps other editors, in any process, out until the result is closed.
func lockDir(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	for range 500 {
		if err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); !errors.Is(err, syscall.EWOULDBLOCK) {
			break
		}
		time.Sleep(20 * time.Millisecond)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("lock %s: %w (try again when no other program edits it)", dir, err), lock.Close())
	}
	return lock, nil
}

// ReplaceFile writes path atomically, through a link if it is one, with the mode and owner of model.
func ReplaceFile(path string, data []byte, model string) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	file, err := durable.Create(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer file.Discard()
	if _, err := file.Write(data); err != nil {
		return err
	}
	info, err := os.Stat(model)
	if err == nil {
		owner := info.Sys().(*syscall.Stat_t)
		if file.Chown(int(owner.Uid), int(owner.Gid)) != nil {
			_ = file.Chown(-1, int(owner.Gid)) // only root can give a file away
		}
		err = file.Chmod(info.Mode().Perm())
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return file.Commit(path)
}
