package oci

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/hutch/hutch/vm/image"
)

func TestCutStreamIsNeverWhole(t *testing.T) {
	content := files{"a": "b"}.tar()
	source := must(Open(t.Context(), layoutOf(configOf("arm64", content, content), content, content).folder(t), "arm64"))
	var stream bytes.Buffer
	check(source.Send(&stream, nil))
	store := image.NewStore(t.TempDir(), "")
	for length := range stream.Len() {
		if whole := stream.Bytes(); length > 16 && bytes.Count(whole[length-16:length], []byte{0}) == 16 && whole[length] == 0 {
			continue // one place in a run of padding is as good as the next
		}
		_, err := Receive(t.Context(), store, "cut", testLimit, bytes.NewReader(stream.Bytes()[:length]))
		if !errors.Is(err, errCut) {
			t.Fatalf("cut at %d of %d: %v", length, stream.Len(), err)
		}
	}
	img, err := receive(t, &stream)
	wantFiles(t, img, err, files{"a": "b"})
}

func frame(kind byte, payload string) string {
	var out strings.Builder
	check(writeFrame(&out, kind, []byte(payload)))
	return out.String()
}

func TestReceiveRefusals(t *testing.T) {
	start := streamMagic + frame(frameMeta, `{"arch":"arm64"}`)
	for want, stream := range map[string]string{
		"not an image stream":  files{"a": "b"}.tar(),
		"frame 'M' of 4294967": streamMagic + "M\xff\xff\xff\xff",
		"frame 'D' of 0":       start + frame(frameLayer, "") + frame(frameData, ""),
		"frame 'E'":            start + frame(frameLayer, "") + frame(frameData, files{}.tar()) + frame(frameEnd, ""),
		"too many layers":      start + strings.Repeat(frame(frameLayer, "")+frame(frameVerified, ""), 1001),
		"wrong architecture":   streamMagic + frame(frameMeta, `{"arch":"vax"}`),
		"one short line":       streamMagic + frame(frameMeta, `{"arch":"arm64","source":"a\nb"}`),
		"NUL":                  streamMagic + frame(frameMeta, `{"arch":"arm64","config":{"env":["\u0000"]}}`),
		"the sender's reason":  start + frame(frameFailure, "the sender's reason"),
	} {
		_, err := receive(t, strings.NewReader(stream))
		wantError(t, err, want)
	}
}

func TestReceiveIgnoresWhatOnlyTheNodeMaySay(t *testing.T) {
	meta := `{"arch":"arm64","name":"base","built_in":true,"digest":"sha256:00","size":1}`
	img := must(receive(t, strings.NewReader(streamMagic+frame(frameMeta, meta)+frame(frameEnd, ""))))
	if img.Name != "sample" || img.BuiltIn || img.Digest == "sha256:00" || img.Size == 1 {
		t.Errorf("got %+v", img)
	}
}

func TestProgressAndCancel(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	source := must(Open(ctx, layoutOf(configOf("arm64", lowerTar, upperTar), lowerTar, upperTar).folder(t), "arm64"))
	var last [4]int64
	check(source.Send(io.Discard, func(layer, layers int, done, total int64) { last = [4]int64{int64(layer), int64(layers), done, total} }))
	if size := int64(len(upperTar)); last != [4]int64{2, 2, size, size} {
		t.Errorf("the last report is %v", last)
	}
	if err := source.Send(io.Discard, func(int, int, int64, int64) { cancel() }); !errors.Is(err, context.Canceled) {
		t.Errorf("after cancel: %v", err)
	}
}
