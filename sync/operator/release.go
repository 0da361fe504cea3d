package operator

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/release"
)

// Release is a release of hutch that has been checked, and is ready for the hub. Close it after use.
type Release struct {
	// Body is that of its command, which has no data. It is the same for every node, and each time that the tarball is read.
	Body message.Upgrade

	pack *os.File
}

// ReadRelease checks a tarball of make release whole. It needs no hub, and about as much room in $TMPDIR as the tarball takes.
func ReadRelease(path string) (*Release, error) {
	tarball, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer tarball.Close()
	pack, err := os.CreateTemp("", "hutch-")
	if err != nil {
		return nil, err
	}
	removeErr, buffered := os.Remove(pack.Name()), bufio.NewWriter(pack)
	body, err := release.Pack(buffered, tarball)
	if err := cmp.Or(err, buffered.Flush(), removeErr); err != nil {
		return nil, errors.Join(fmt.Errorf("read the release %s: %w", path, err), pack.Close())
	}
	return &Release{body, pack}, nil
}

// Blobs is what the hub must keep for as long as a node may take the release.
func (r *Release) Blobs() []message.Blob { return []message.Blob{r.Body.Pack} }

// Upload gives the hub what it lacks of Blobs.
func (r *Release) Upload(ctx context.Context, c *Client) error {
	return c.upload(ctx, r.Body.Pack, r.pack)
}

// Close frees the room that it takes.
func (r *Release) Close() error { return r.pack.Close() }
