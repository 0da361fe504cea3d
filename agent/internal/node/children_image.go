package node

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/hutch/hutch/agent/internal/gate"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/vm/image"
)

var errImageRefused = errors.New("a child gets only its parent's image and the built-in ones")

// allowChildImage refuses an image that the task may not give a child, in the same words whether or not the node has it.
// If the image is allowed only as the parent's own, pin identifies its content, since its name can be given to another.
func (r *run) allowChildImage(cfg *config.Config, parent *record, child task.Spec) (pin string, err error) {
	child.SetDefaults()
	name := child.Image
	found, missing := r.node.image(name)
	refusal := r.Task().CheckNamed(cfg, grant.Rule{Image: name})
	own := imagePin(parent.ImageDigest, parent.ImageConfig)
	switch {
	case refusal == nil && missing != nil: // the store's own error would list the node's images
		return "", fmt.Errorf("image %s: %w, or not usable on this node (see hutch image ls)", name, store.ErrNotFound)
	case refusal == nil, missing == nil && found.BuiltIn:
		return "", nil
	case missing == nil && name == parent.Image && imagePin(found.Digest, found.Config) == own:
		return own, nil
	}
	if denied, ok := errors.AsType[*gate.NotGranted](refusal); ok && denied.Hint != nil {
		r.Refused(*denied.Hint)
	}
	if name == parent.Image {
		return "", fmt.Errorf("%w, and %s has changed since this task started: %w", errImageRefused, name, refusal)
	}
	return "", fmt.Errorf("%w: image %s: %w", errImageRefused, text.Clip(name, 256), refusal)
}

// imagePin covers the configuration too, whose variables may be all that differs.
func imagePin(digest string, settings image.Config) string {
	encoded, _ := json.Marshal(settings) // it has only strings
	return fmt.Sprintf("%x", sha256.Sum256(append(encoded, digest...)))
}

// checkPinnedImage keeps a child that waited, or was rewound, from booting what has taken its image's name.
func checkPinnedImage(pin string, found image.Image) error {
	if pin == "" || pin == imagePin(found.Digest, found.Config) {
		return nil
	}
	return fmt.Errorf("%w, and %s has changed since the parent started (run the parent again)", errImageRefused, found.Name)
}
