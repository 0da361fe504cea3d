package cli

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/sync/operator"
	"github.com/hutch/hutch/sync/report"
	"github.com/hutch/hutch/sync/view"
)

// hubInbox shows only what nodes have signed.
type hubInbox struct {
	*operator.Client
	addresses map[string]string // of those that were shown, by node and id
}

func (h *hubInbox) genuine(listed view.Proposal) (api.Proposal, error) {
	p, err := h.Genuine(listed)
	p.Decisions = listed.Decisions
	h.addresses[p.Node+"/"+p.ID] = listed.Address
	return p, err
}

// current is genuine, with the earlier writes as their node last reported each. It signed their list when they may still have been unsent.
func (h *hubInbox) current(ctx context.Context, listed view.Proposal) (api.Proposal, error) {
	p, err := h.genuine(listed)
	p.UpdateEarlier(func(id string) (*api.Proposal, error) {
		found, err := h.find(ctx, id+"/"+listed.Address)
		if err != nil {
			return nil, err
		}
		earlier, err := h.Genuine(found)
		return &earlier, err
	})
	return p, err
}

func (h *hubInbox) list(ctx context.Context, which allFlags) ([]api.Proposal, error) {
	listed, err := listPages[view.Proposal](ctx, h.Client, "/proposals", pageFlags{allFlags: which})
	proposals := make([]api.Proposal, len(listed))
	for i := 0; i < len(listed) && err == nil; i++ {
		proposals[len(listed)-1-i], err = h.current(ctx, listed[i])
	}
	return proposals, err
}

func (h *hubInbox) find(ctx context.Context, id string) (view.Proposal, error) {
	listed, err := operator.Get[view.Proposal](ctx, h.Client, api.Path("/proposals/%s", id))
	if err == nil && !strings.HasPrefix(listed.ID+"/"+listed.Address, id) {
		err = fmt.Errorf("do not trust this hub: asked for proposal %s, it gives %.40q", id, listed.ID)
	}
	return listed, err
}

func (h *hubInbox) get(ctx context.Context, id string) (*api.Proposal, error) {
	listed, err := h.find(ctx, id)
	if err != nil {
		return nil, err
	}
	p, err := h.current(ctx, listed)
	return &p, err
}

// decide waits a little, after the last approval, for what came of the first try to send.
func (h *hubInbox) decide(ctx context.Context, d api.Decision) (*api.Proposal, error) {
	const sendTimeout = 15 * time.Second
	address := h.addresses[d.Node+"/"+d.Proposal]
	done, err := sendDecision(ctx, h.Client, address, d)
	for deadline := time.Now().Add(sendTimeout); err == nil; time.Sleep(50 * time.Millisecond) {
		p, err := h.get(ctx, d.Proposal+"/"+address)
		if err != nil || !done || time.Now().After(deadline) {
			return p, err
		}
		counted := !p.State.Asks() || p.Revision != d.Revision || slices.Contains(p.Votes, fleetPrincipal(h.Client))
		if counted && (p.State != api.Approved || p.Opaque || p.Reason != "") {
			return p, nil
		}
	}
	return nil, err
}

// open checks what the hub gives against the digest that the node signed.
func (h *hubInbox) open(ctx context.Context, id, attachment string) (io.ReadCloser, error) {
	p, err := h.get(ctx, id)
	if err != nil {
		return nil, err
	}
	path := api.Path("/proposals/%s/body", id)
	matches := func(sum []byte) bool { return api.WriteDigest(p.Method, p.URL, p.Header, p.Secret, sum) == p.Digest }
	if attachment != "" {
		at := slices.IndexFunc(p.Attachments, func(a api.Attachment) bool { return a.Name == attachment })
		if at < 0 {
			return nil, fmt.Errorf("proposal %s has no attachment %q", p.ID, attachment)
		}
		path = api.Path("/proposals/%s/attachments/%s", id, fmt.Sprint(at))
		matches = func(sum []byte) bool {
			return p.Attachments[at].Digest == fmt.Sprintf("%x", sum)
		}
	}
	file, err := h.API.Open(ctx, http.MethodGet, path, nil, nil)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, report.MaxBody))
	if sum := sha256.Sum256(content); err == nil && !matches(sum[:]) {
		err = errors.New("what the hub gives does not have the digest that the node signed")
	}
	return io.NopCloser(bytes.NewReader(content)), err
}
