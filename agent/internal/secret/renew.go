package secret

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
)

const commandTimeout = 30 * time.Second

// sourceCache gets secrets from the sources that hutch.yaml names. It keeps a command's output until the refresh time has passed.
type sourceCache struct {
	entries sync.Map // name: *cacheEntry
}

type cacheEntry struct {
	mu      sync.Mutex // held while the source is asked, so that it is asked once
	source  config.Secret
	secret  api.Secret
	fetched time.Time
	expired bool
}

// isFresh is false a little before an AWS key expires. With a wrong date that may be always, so the command still rests for a second.
func (e *cacheEntry) isFresh() bool {
	age := time.Since(e.fetched)
	if key := e.secret.AWS; key != nil && !key.Expires.IsZero() && time.Until(key.Expires) < time.Minute {
		return age < time.Second
	}
	return !e.expired && age < time.Duration(e.source.Refresh)
}

func (r *sourceCache) entry(name string) *cacheEntry {
	entry, _ := r.entries.LoadOrStore(name, &cacheEntry{})
	return entry.(*cacheEntry)
}

func (r *sourceCache) expire(name string) {
	entry := r.entry(name)
	entry.mu.Lock()
	defer entry.mu.Unlock()
	// A task that keeps earning 401s must not keep the command running.
	entry.expired = entry.expired || time.Since(entry.fetched) > time.Second
}

func (r *sourceCache) get(ctx context.Context, name string, source config.Secret) (api.Secret, error) {
	if source.OAuth2 != nil {
		secret := api.Secret{Name: name, OAuth2: source.OAuth2, Hosts: bindings(source)}
		err := secret.Normalize()
		return secret, err
	}
	entry := r.entry(name)
	entry.mu.Lock()
	defer entry.mu.Unlock()
	if source.Command != "" && reflect.DeepEqual(entry.source, source) && entry.isFresh() {
		return entry.secret, nil
	}
	raw, err := fetch(ctx, source)
	if err != nil {
		return api.Secret{}, fmt.Errorf("get secret %s from its %s: %w", name, sourceKind(source), err)
	}
	secret := api.Secret{Name: name, Value: api.CleanSecret(raw), Hosts: bindings(source)}
	if strings.Contains(string(secret.Value), "-----BEGIN CERTIFICATE-----") {
		secret.Value, secret.Certificate = "", secret.Value
	}
	if source.AWS {
		if err := secret.ValueIsAWSKey(); err != nil {
			return api.Secret{}, err
		}
	}
	if err := secret.Normalize(); err != nil {
		return api.Secret{}, err
	}
	entry.source, entry.secret, entry.fetched, entry.expired = source, secret, time.Now(), false
	return secret, nil
}

func fetch(ctx context.Context, source config.Secret) ([]byte, error) {
	if source.Command != "" {
		return runCommand(ctx, source.Command)
	}
	path := source.File
	if source.Credential != "" {
		dir := os.Getenv("CREDENTIALS_DIRECTORY")
		if dir == "" {
			return nil, errors.New("CREDENTIALS_DIRECTORY is not set (add LoadCredential= to the node's systemd unit)")
		}
		path = filepath.Join(dir, source.Credential)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, api.MaxSecret+1))
}

// runCommand keeps the command's standard error out of the error that it returns, since a task gets to read that.
func runCommand(ctx context.Context, command string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	var output boundedBuffer
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", command)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &output, os.Stderr, time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("%w (it has %v and %d bytes; its messages are in the node's log)", err, commandTimeout, api.MaxSecret)
	}
	return output, nil
}

type boundedBuffer []byte

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if len(*b)+len(p) > api.MaxSecret {
		return 0, errors.New("too much output")
	}
	*b = append(*b, p...)
	return len(p), nil
}

func sourceKind(source config.Secret) string {
	switch {
	case source.OAuth2 != nil:
		return "oauth2"
	case source.Command != "":
		return "command"
	case source.Credential != "":
		return "credential"
	}
	return "file"
}

func bindings(source config.Secret) (all []api.Binding) {
	for _, host := range source.Hosts {
		all = append(all, api.Binding{Host: host, Header: source.Header, Basic: source.Basic})
	}
	return all
}
