package runner

import (
	"errors"
	"testing"

	"github.com/hutch/hutch/vm/image"
)

func TestAPinnedChildBootsOnlyItsParentsImage(t *testing.T) {
	own := image.Image{Name: "tools", Digest: "sha256:1", Config: image.Config{Env: []string{}}}
	pin := ImagePin(own.Digest, image.Config{})
	otherFiles, otherVariables := own, own
	otherFiles.Digest, otherVariables.Config.Env = "sha256:2", []string{"KEY=a"}
	if err := errors.Join(checkPinnedImage(pin, own), checkPinnedImage("", otherFiles)); err != nil {
		t.Error(err)
	}
	if checkPinnedImage(pin, otherFiles) == nil || checkPinnedImage(pin, otherVariables) == nil {
		t.Error("another image under the same name was taken")
	}
}
