package runner

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/integrity"
	"github.com/hutch/hutch/vm/image"
)

// How long a check for damage holds up the end of a run. It then goes on in the background.
const (
	successCheckTimeout = 100 * time.Millisecond
	failureCheckTimeout = 5 * time.Second
)

// ErrImageRefused is for a child that asks for an image which its parent may not give it.
var ErrImageRefused = errors.New("a child gets only its parent's image and the built-in ones")

// ImagePin identifies an image's content. It covers the configuration too, whose variables may be all that differs.
func ImagePin(digest string, settings image.Config) string {
	encoded, _ := json.Marshal(settings) // it has only strings
	return fmt.Sprintf("%x", sha256.Sum256(append(encoded, digest...)))
}

// checkPinnedImage keeps a child that waited, or was rewound, from booting what has taken its image's name.
func checkPinnedImage(pin string, found image.Image) error {
	if pin == "" || pin == ImagePin(found.Digest, found.Config) {
		return nil
	}
	return fmt.Errorf("%w, and %s has changed since the parent started (run the parent again)", ErrImageRefused, found.Name)
}

// storedImage returns the image that the run's VM reads, or is about to, if the store has that.
func (r *Run) storedImage() (image.Image, bool) {
	img, err := r.runner.Images.Get(r.spec.Image)
	digest := r.task.Snapshot().ImageDigest
	if r.machine == nil || err == nil && img.Digest == digest {
		return img, err == nil
	}
	images, _ := r.runner.Images.List() // the driver answers for a file that no readable name leads to
	at := slices.IndexFunc(images, func(other image.Image) bool { return other.Digest == digest })
	if at < 0 {
		return image.Image{}, false
	}
	return images[at], true
}

// checkImage refuses a damaged image. Damage that left no sign is looked for while the task runs, and stops it.
func (r *Run) checkImage() error {
	img, ok := r.storedImage()
	if !ok {
		return nil
	}
	if err := r.runner.Images.Verify(r.ctx, img); err != nil {
		return err
	}
	go func() {
		if err := r.runner.Images.Recheck(r.ctx, img, integrity.Routine); err != nil {
			r.fail(err)
		}
	}()
	return nil
}

// blameImage returns the damage to the run's image in place of an ending, which may be a result of that damage.
func (r *Run) blameImage(outcome Outcome) Outcome {
	if !outcome.State.Ended() || r.spec == nil {
		return outcome
	}
	img, ok := r.storedImage()
	if !ok {
		return outcome
	}
	pace, timeout := integrity.Never, successCheckTimeout
	if outcome.State == api.Failed {
		pace, timeout = integrity.Suspected, failureCheckTimeout
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if err := r.runner.Images.Recheck(ctx, img, pace); err != nil {
		return failed(api.ExitHutch, err.Error())
	}
	return outcome
}
