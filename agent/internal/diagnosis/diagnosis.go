// Package diagnosis answers the questions of an operator who cannot log in to the node. Its results are bounded, say
// when they are cut, and hold no secret. Only Exec needs a VM, and none needs a valid hutch.yaml.
package diagnosis

import (
	"context"
	"fmt"
	"time"

	"github.com/hutch/hutch/agent/internal/doctor"
	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/agent/internal/secret"
	"github.com/hutch/hutch/internal/broker"
	"github.com/hutch/hutch/internal/text"
)

// Subject is the node that is asked.
type Subject struct {
	node.Parts
	Broker broker.Options // its way to the fleet, whose password is a secret too
}

// Blanker looks for every credential that the node knows.
func (s Subject) Blanker() secret.Blanker {
	cfg := s.Config.OrDefault()
	b := s.Secrets.Blanker(cfg)
	b.AddText(s.Broker.Password)
	for _, hook := range cfg.Console.Webhooks {
		if hook.URL != originOf(hook.URL) {
			b.AddText(hook.URL)
		}
	}
	return b
}

// maxText bounds a text within a result.
const maxText = 2048

// hider returns a function that makes texts fit to leave the node.
func (s Subject) hider() func(...*string) {
	b := s.Blanker()
	return func(texts ...*string) {
		for _, t := range texts {
			*t = text.Clip(b.Hide(*t), maxText)
		}
	}
}

// DoctorTimeout bounds the checks, which boot a VM that may be emulated.
const DoctorTimeout = 5 * time.Minute

// examining lets one doctor work at a time, since each boots a VM beside the node's budget of memory.
var examining = make(chan struct{}, 1)

// Doctor makes the checks of hutch doctor. It adds the node's problems, which someone at the board would see in hutch status.
func (s Subject) Doctor(ctx context.Context, link doctor.LinkStatus) ([]doctor.Finding, error) {
	select {
	case examining <- struct{}{}:
		defer func() { <-examining }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, DoctorTimeout, fmt.Errorf("the checks took more than %v", DoctorTimeout))
	defer cancel()
	findings := append(doctor.Node(ctx, s.Home, s.Config, s.Driver, s.DB.Err(), s.Energy.Report(), link), doctor.Host()...)
	findings = append(findings, doctor.Problems(s.Health.Problems(), findings)...)
	hide := s.hider()
	for i := range findings {
		hide(&findings[i].Summary)
	}
	return findings, nil
}
