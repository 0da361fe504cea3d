package oci

import (
	"cmp"
	"context"
	"io"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/hutch/hutch/vm/image"
)

// Pack is Send for a slow link. It compresses, and one image always gives the same bytes, so
// that their digest tells what a node has, and a transfer can go on where an earlier one ended.
func (s *Source) Pack(w io.Writer, progress func(layer, layers int, done, total int64)) error {
	packer, err := zstd.NewWriter(w, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedBetterCompression), zstd.WithWindowSize(4<<20))
	if err != nil {
		return err
	}
	return cmp.Or(s.Send(packer, progress), packer.Close())
}

// Unpack is Receive for what Pack wrote. The image's Source records the SHA-256 of those bytes.
func Unpack(ctx context.Context, store *image.Store, name, sha256 string, limit int64, packed io.Reader) (image.Image, error) {
	stream, _, err := decompress(packed)
	if err != nil {
		return image.Image{}, err
	}
	return receiveNoted(ctx, store, name, pushNote(sha256), limit, stream)
}

func pushNote(sha256 string) string { return ", pushed as sha256:" + sha256 }

// CameIn reports whether an image was unpacked from the bytes with this SHA-256.
func CameIn(img image.Image, sha256 string) bool {
	return strings.HasSuffix(img.Source, pushNote(sha256))
}

// Digest is that of the manifest or configuration which an image was made from. A plain root file system has none.
func Digest(img image.Image) string {
	if source, _, _ := strings.Cut(img.Source, ","); strings.HasPrefix(source, "sha256:") {
		return source
	}
	return ""
}
