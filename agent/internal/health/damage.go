package health

import (
	"context"
	"errors"
	"time"

	"github.com/hutch/hutch/agent/internal/inference"
	"github.com/hutch/hutch/internal/integrity"
	"github.com/hutch/hutch/internal/retry"
	"github.com/hutch/hutch/vm/image"
)

// Damaged describes each image and model that is known to be unusable. It reads only their records.
func (m *Monitor) Damaged() (problems []string) {
	for _, img := range m.Images.Inspect() {
		if img.Problem != "" {
			problems = append(problems, img.Problem)
		}
	}
	for _, name := range m.Models.Names() {
		if err := m.Models.Problem(name); errors.Is(err, integrity.ErrDamaged) {
			problems = append(problems, err.Error())
		}
	}
	return problems
}

// ListImages checks the images, and lists them with their problems.
func (m *Monitor) ListImages(ctx context.Context) []image.Image {
	ctx, cancel := context.WithTimeout(ctx, inference.ListingTimeout)
	defer cancel()
	m.recheckImages(ctx, integrity.Suspected)
	return append([]image.Image{}, m.Images.Inspect()...)
}

// recheckImages drops its errors, since the store's Inspect tells of them.
func (m *Monitor) recheckImages(ctx context.Context, pace integrity.Pace) {
	images, _ := m.Images.List()
	for _, img := range images {
		if ctx.Err() == nil {
			_ = m.Images.Recheck(ctx, img, pace)
		}
	}
}

// Scrub checks all images and models soon after the node's start, and then daily, so that damage
// is found and repaired before a task needs them. It waits while a task of low priority would.
func (m *Monitor) Scrub(ctx context.Context) {
	const first, every, again = 30 * time.Second, 24 * time.Hour, 10 * time.Minute
	for pause := first; retry.Sleep(ctx, pause); {
		pause = again
		if m.Energy.Measure(time.Minute).HasSparePower(nil) {
			pause = every
			m.recheckImages(ctx, integrity.Routine)
			m.Models.Recheck(ctx)
		}
	}
}
