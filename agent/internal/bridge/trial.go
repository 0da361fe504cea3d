package bridge

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/sync/link"
)

const appliedKey = "applied"

// applied is the last config that passed its trial. Storing it is what makes that config stay.
type applied struct {
	Fleet   string `json:"fleet"`
	Version int64  `json:"version"`
	Command string `json:"command"`
	// Interrupted is a later command, during whose trial the node crashed.
	Interrupted string `json:"interrupted,omitempty"`
}

func lastApplied(n node.Parts) (last applied, err error) {
	err = n.DB.View(func(tx *bolt.Tx) error { return store.Meta.Get(tx, appliedKey, &last) })
	if errors.Is(err, store.ErrNotFound) {
		err = nil
	}
	return last, err
}

// trial is how to take a config back. It is on disk from before the first change until after
// the last, in a file of its own: the database would keep old secrets in its free pages.
type trial struct {
	Command string        `json:"command"`
	Version int64         `json:"version"`
	Config  config.Change `json:"config"`
	Secrets []api.Secret  `json:"secrets"` // as they were
	// Deployment stands in place of Version, for a config that is a part of one.
	Deployment string `json:"deployment,omitempty"`
}

func (t trial) subject() string {
	if t.Deployment != "" {
		return "deployment " + t.Deployment
	}
	return fmt.Sprint("version ", t.Version)
}

// shortTrial is for a change that cannot have cut the node off, and is only watched for a crash.
const shortTrial = 500 * time.Millisecond

// prove connects anew, and returns nil once the hub has answered.
func (h *host) prove(ctx context.Context, timeout units.Duration) error {
	trying, cancel := context.WithTimeout(ctx, time.Duration(timeout))
	defer cancel()
	if err := h.link.Prove(trying); err != nil {
		return fmt.Errorf("on trial for %v, %w", timeout, err)
	}
	return nil
}

// rolledBack connects with the earlier settings, and returns the command's error. A silent hub may be an outage, so the new
// settings are blamed only when the old ones have worked just before their trial, as they have for a retry, and just after.
func (h *host) rolledBack(ctx context.Context, c link.Command, cause error, unanswered bool) error {
	const reconnect = units.Duration(30 * time.Second)
	h.link.Redial()
	if unanswered && (c.Retries == 0 || h.prove(ctx, reconnect) != nil) {
		return fmt.Errorf("rolled back: %w; %w", cause, link.ErrLater)
	}
	return fmt.Errorf("rolled back: %w", cause)
}

func trialFile(dir home.Dir) durable.JSONFile {
	return durable.JSONFile{Path: dir.Path("trial.json"), Format: 1}
}

var errRestarted = errors.New("the node crashed or lost power while the config was on trial")

// endTrial rolls back the config that is on trial, if there is one and it has not passed. Each step can be repeated after a crash.
func endTrial(n node.Parts, cause error) error {
	var t trial
	file := trialFile(n.Home)
	switch err := file.Load(&t); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case errors.Is(err, durable.ErrBadJSON):
		return fmt.Errorf("%w, so a config cannot be rolled back (check hutch.yaml and the secrets, and remove that file)", err)
	case err != nil:
		return err
	}
	last, err := lastApplied(n)
	if err != nil {
		return err
	}
	if t.Command != last.Command {
		if err := errors.Join(n.Config.Undo(t.Config), n.Secrets.Replace(t.Secrets)); err != nil {
			return fmt.Errorf("roll back config %s: %w", t.subject(), err)
		}
		n.Proposals.Retry()
		if errors.Is(cause, errRestarted) {
			last.Interrupted = t.Command
		}
		if err := n.DB.Commit(func(tx *audit.Tx) error {
			tx.Record(audit.Record{Kind: audit.Config, Message: t.Command, Detail: fmt.Sprintf("roll back %s: %v", t.subject(), cause)})
			return store.Meta.Put(tx.Tx, appliedKey, last)
		}); err != nil {
			return err
		}
	}
	if cfg, err := n.Config.Current(); err == nil { // a faulty one does not say which secrets it has
		if err := n.Secrets.DropSpareTokens(cfg); err != nil {
			return err
		}
	}
	return errors.Join(file.Remove(), durable.Sync(string(n.Home)))
}

// dropSpareCAs leaves them while a rollback may need them.
func dropSpareCAs(n node.Parts) {
	if _, err := os.Stat(trialFile(n.Home).Path); errors.Is(err, fs.ErrNotExist) {
		n.Config.DropSpareCAs()
	}
}
