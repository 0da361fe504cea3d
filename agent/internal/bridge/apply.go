package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/retry"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/yamlfile"
	"github.com/hutch/hutch/sync/desired"
	"github.com/hutch/hutch/sync/link"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/seal"
)

// configVersion is 0 until this fleet has applied a config.
func (h *host) configVersion() int64 {
	if last, _ := lastApplied(h.Parts); last.Fleet == h.member.Admin.Fingerprint() {
		return last.Version
	}
	return 0
}

func (h *host) screenApply(c link.Command) error {
	_, err := h.readApply(c)
	return err
}

var errNoConfig = errors.New("this node takes no config from its fleet (join again on the board, with --allow apply)")

func (h *host) readApply(c link.Command) (message.Apply, error) {
	order, err := decode[message.Apply](c.Body)
	switch have := h.configVersion(); {
	case !slices.Contains(h.member.Allows, link.AllowApply):
		err = errNoConfig
	case c.Deployment != "":
		order.Version = 0 // its deployment has been judged by a serial of its own
	case err == nil && order.Version < max(have, 1):
		err = fmt.Errorf("this is config version %d, and the node has %d (give it a higher version)", order.Version, have)
	}
	return order, err
}

func (h *host) apply(ctx context.Context, c link.Command) error {
	order, err := h.readApply(c)
	if err != nil {
		return err
	}
	secrets, err := seal.Open(order.Secrets, h.link.Keys.Identities()...)
	if err != nil {
		return err
	}
	return h.tryConfig(ctx, c, configChange{version: order.Version, config: order.Config, secrets: secrets})
}

// configChange is what hutch fleet apply, a deployment or its removal does to hutch.yaml and the secrets.
type configChange struct {
	version int64 // 0 for a deployment
	config  string
	drop    []string
	secrets []api.Secret
}

// tryConfig keeps a change unless it cuts the node off, or the node crashes just after it.
func (h *host) tryConfig(ctx context.Context, c link.Command, change configChange) error {
	if err := endTrial(h.Parts, errRestarted); err != nil {
		return err
	}
	last, err := lastApplied(h.Parts)
	if err != nil {
		return err
	}
	if last.Interrupted == c.ID && c.Deployment != "" && c.Retries == 0 { // once can be a power cut
		last.Interrupted = ""
		err := h.DB.Commit(func(tx *audit.Tx) error { return store.Meta.Put(tx.Tx, appliedKey, last) })
		return cmp.Or(err, fmt.Errorf("rolled back: %w; %w", errRestarted, link.ErrLater))
	}
	if last.Interrupted == c.ID {
		return fmt.Errorf("rolled back: %w", errRestarted) // the config may be why, so it is not tried again
	}
	timeout, brokers := h.Config.OrDefault().Fleet.Trial, h.Settings().Broker.URLs // the old ones, since the new are not yet known to be sound
	defer dropSpareCAs(h.Parts)
	switch err := h.beginTrial(c, change); {
	case errors.Is(err, errInForce):
		return nil
	case errors.Is(err, yamlfile.ErrUnknownKey):
		return fmt.Errorf("%w; the node runs hutch %s, so upgrade it if the config is for a newer one", err, h.version)
	case err != nil:
		return errors.Join(err, endTrial(h.Parts, err))
	}
	var unanswered error
	if slices.Equal(brokers, h.Settings().Broker.URLs) {
		retry.Sleep(ctx, shortTrial)
	} else {
		unanswered = h.prove(ctx, timeout)
	}
	if err = cmp.Or(unanswered, context.Cause(ctx)); err == nil {
		passed := applied{Fleet: c.Fleet, Version: cmp.Or(change.version, h.configVersion()), Command: c.ID}
		err = h.DB.Commit(func(tx *audit.Tx) error { return errors.Join(c.Done(tx), store.Meta.Put(tx.Tx, appliedKey, passed)) })
	}
	defer h.link.Restate()
	if err == nil {
		return endTrial(h.Parts, nil)
	}
	if undoErr := endTrial(h.Parts, err); undoErr != nil {
		h.link.Redial()
		return errors.Join(err, undoErr)
	}
	return h.rolledBack(ctx, c, err, unanswered != nil)
}

var errInForce = errors.New("the node has this config already")

// beginTrial puts a valid config and its secrets in force, once it has stored how to take them back.
func (h *host) beginTrial(c link.Command, order configChange) error {
	defer h.Proposals.Retry() // this may be what an approved write was lacking
	secrets := order.secrets
	return h.Config.Apply([]byte(order.config), func(change config.Change, next *config.Config) error {
		t := trial{Command: c.ID, Version: order.version, Deployment: c.Deployment, Config: change, Secrets: h.Secrets.Replaced(secrets)}
		repeats := order.version == h.configVersion()
		switch unchanged := change.Empty() && reflect.DeepEqual(t.Secrets, secrets); {
		case unchanged && (repeats || c.Deployment != ""):
			return errInForce
		case repeats && c.Deployment == "":
			return fmt.Errorf("the node has config version %d already, and this differs from what is in force (give it a higher version)", order.version)
		}
		if err := h.checkUnclaimed(c, desired.ConfigKey, change.Keys...); err != nil {
			return err
		}
		changes := slices.Clone(change.Keys)
		for _, s := range secrets {
			if _, renewing := next.Secrets[s.Name]; renewing {
				return fmt.Errorf("secret %s comes from secrets: in the node's own hutch.yaml (take another name)", s.Name)
			}
			if err := h.checkUnclaimed(c, desired.Secret, s.Name); err != nil {
				return err
			}
			changes = append(changes, "secret "+s.Name)
		}
		if err := h.DB.Append(audit.Record{
			Kind: audit.Config, Principal: c.Principal(), Message: c.ID, Digest: message.BlobOf([]byte(order.config)).SHA256,
			Detail: fmt.Sprintf("apply %s: %s", t.subject(), strings.Join(changes, ", ")),
		}); err != nil {
			return err
		}
		if err := trialFile(h.Home).Save(t); err != nil {
			return err
		}
		return h.Secrets.Replace(secrets)
	}, order.drop...)
}
