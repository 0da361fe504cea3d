package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hutch/hutch/agent/internal/power"
	"github.com/hutch/hutch/internal/integrity"
	"github.com/hutch/hutch/vm/image"
)

// How long a check that is under way holds up each of these. It then goes on in the background.
const (
	listingCheckTimeout = 2 * time.Second
	successCheckTimeout = 100 * time.Millisecond
	failureCheckTimeout = 5 * time.Second
)

// Damaged describes each image and model that is known to be unusable. It reads only their records.
func (n *Node) Damaged() (problems []string) {
	for _, img := range n.Images.Inspect() {
		if img.Problem != "" {
			problems = append(problems, img.Problem)
		}
	}
	for _, name := range n.Models() {
		if err := n.ModelProblem(name); errors.Is(err, integrity.ErrDamaged) {
			problems = append(problems, err.Error())
		}
	}
	return problems
}

// ModelProblem says why a model cannot be used, as far as is known. For damage it matches integrity.ErrDamaged.
func (n *Node) ModelProblem(name string) error {
	m, err := n.inference.models.Peek(n.Settings().Models, name)
	if m != nil {
		err = m.Damage()
	}
	if err != nil {
		return fmt.Errorf("model %s: %w", name, err)
	}
	return nil
}

// ListImages checks the images, and lists them with their problems.
func (n *Node) ListImages(ctx context.Context) []image.Image {
	ctx, cancel := context.WithTimeout(ctx, listingCheckTimeout)
	defer cancel()
	images, _ := n.Images.List() // Inspect tells of the others
	for _, img := range images {
		if ctx.Err() == nil {
			_ = n.Images.Recheck(ctx, img, integrity.Suspected)
		}
	}
	return append([]image.Image{}, n.Images.Inspect()...)
}

// scrub checks all images and models soon after the node's start, and then daily, so that damage
// is found and repaired before a task needs them. It waits while a task of low priority would.
func (n *Node) scrub(ctx context.Context) {
	const first, every, retry = 30 * time.Second, 24 * time.Hour, 10 * time.Minute
	for pause := first; ; {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		board := n.measure(time.Minute)
		if board.throttled || board.state.Obstacle(nil, power.Low) != "" {
			pause = retry
			continue
		}
		pause = every
		images, _ := n.Images.List() // Damaged tells of the others, and of what is found here
		for _, img := range images {
			if ctx.Err() == nil {
				_ = n.Images.Recheck(ctx, img, integrity.Routine)
			}
		}
		for _, name := range n.Models() {
			if m, _ := n.inference.models.Peek(n.Settings().Models, name); m != nil && ctx.Err() == nil {
				_ = m.Recheck(ctx, integrity.Routine)
			}
		}
	}
}

// storedImage returns the image that the run's VM reads, or is about to, if the store has that.
func (r *run) storedImage() (image.Image, bool) {
	img, err := r.node.Images.Get(r.spec.Image)
	digest := r.node.snapshot(r.job).ImageDigest
	if r.machine == nil || err == nil && img.Digest == digest {
		return img, err == nil
	}
	images, _ := r.node.Images.List() // the driver answers for a file that no readable name leads to
	at := slices.IndexFunc(images, func(other image.Image) bool { return other.Digest == digest })
	if at < 0 {
		return image.Image{}, false
	}
	return images[at], true
}

// checkImage refuses a damaged image. Damage that left no sign is looked for while the task runs, and stops it.
func (r *run) checkImage() error {
	img, ok := r.storedImage()
	if !ok {
		return nil
	}
	if err := r.node.Images.Verify(r.ctx, img); err != nil {
		return err
	}
	go func() {
		if err := r.node.Images.Recheck(r.ctx, img, integrity.Routine); err != nil {
			r.stop(err)
		}
	}()
	return nil
}

// blameImage returns the damage to the run's image in place of its outcome, which may be a result of that.
func (r *run) blameImage(outcome error) error {
	goesOn := errors.Is(outcome, errHalted) || errors.Is(outcome, errStopping) || errors.As(outcome, new(parked))
	if goesOn || r.spec == nil {
		return outcome
	}
	img, ok := r.storedImage()
	if !ok {
		return outcome
	}
	pace, timeout := integrity.Never, successCheckTimeout
	if outcome != nil || r.where().Exit.Code != 0 {
		pace, timeout = integrity.Suspected, failureCheckTimeout
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if err := r.node.Images.Recheck(ctx, img, pace); err != nil {
		return err
	}
	return outcome
}
