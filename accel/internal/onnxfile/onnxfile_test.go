package onnxfile

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/testonnx"
)

var pb = testonnx.Message

// places has the numbers of the fields that lead from a model to each kind of tensor, as onnx.proto has them.
var places = map[string][]int{
	"initializer": {7, 5}, "sparse values": {7, 15, 1}, "sparse indices": {7, 15, 2},
	"attribute": {7, 1, 5, 5}, "list of tensors": {7, 1, 5, 10}, "sparse attribute": {7, 1, 5, 22, 1}, "list of sparse tensors": {7, 1, 5, 23, 2},
	"subgraph": {7, 1, 5, 6, 5}, "list of subgraphs": {7, 1, 5, 11, 5}, "nested subgraph": {7, 1, 5, 6, 1, 5, 6, 15, 1},
	"function": {25, 7, 5, 5}, "function's default": {25, 11, 5}, "training start": {20, 1, 5}, "training step": {20, 2, 1, 5, 5},
}

// nest puts a field before and after each message, which a wrong length would harm.
func nest(fields []int, message []byte) []byte {
	for _, number := range slices.Backward(fields) {
		message = pb(100, "before", number, message, 101, "after")
	}
	return message
}

func needs(model []byte) (map[string]int64, error) {
	return Needs(bytes.NewReader(model), int64(len(model)))
}

func wantError(t *testing.T, what string, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("%s: got %v, want %q", what, err, words)
	}
}

func TestWeightsAreFoundAndCopiedInEveryPlace(t *testing.T) {
	data := bytes.Repeat([]byte("data"), 100)
	for place, fields := range places {
		model := nest(fields, testonnx.External("w", 100, "./w.data", 3))
		if found, err := needs(model); err != nil || fmt.Sprint(found) != "map[w.data:403]" {
			t.Errorf("%s needs %v, %v", place, found, err)
		}
		linked, err := Link(model, map[string][]byte{"w.data": slices.Concat([]byte("pad"), data)}, true)
		if want := nest(fields, pb(1, 100, 2, testonnx.Float, 8, "w", 9, data)); err != nil || !bytes.Equal(linked.Model, want) {
			t.Errorf("%s: got %q, %v", place, linked.Model, err)
		}
		_, err = Link(model, nil, true)
		wantError(t, place, err, "w.data, which did not come with it")
		_, err = Link(model, map[string][]byte{"w.data": data}, true)
		wantError(t, place, err, "has 400 bytes, and needs at least 403")
	}
}

func TestNoOtherPathCanBeNamed(t *testing.T) {
	for place, fields := range places {
		for _, path := range []string{"", ".", "..", "../w", "./../w", "/tmp/w", ".//w", "sub/w", `..\w`, ".netrc", "w\x00", "a\nb", "*/_ORT_MEM_ADDR_/*"} {
			model := nest(fields, testonnx.External("w", 1, path, 0))
			_, err := needs(model)
			wantError(t, place+" "+path, err, "may name only a file beside it")
			_, err = Link(model, map[string][]byte{path: make([]byte, 4)}, true)
			wantError(t, place+" "+path, err, "may name only a file beside it")
		}
	}
}

func TestOnlyLargeInitializersStayInTheirFile(t *testing.T) {
	files := map[string][]byte{"w": testonnx.Floats(testonnx.Count, 1)}
	for place, fields := range places {
		for _, share := range []bool{true, false} {
			linked, err := Link(nest(fields, testonnx.External("w", testonnx.Count, "w", 0)), files, share)
			stays := share && place == "initializer"
			if err != nil || stays != (len(linked.Model) < len(files["w"])) || stays != (linked.Files["in-memory/w"] != nil) {
				t.Errorf("%s, %v: %d bytes and %d files, %v", place, share, len(linked.Model), len(linked.Files), err)
			}
		}
	}
}

func TestALengthFollowsFromTheShape(t *testing.T) {
	const int4 = 22
	at := pb(14, 1, 13, pb(1, "location", 2, "w"))
	for want, shape := range map[int64][]byte{
		24: pb(1, 2, 1, 3, 2, testonnx.Float), 48: pb(1, []byte{2, 3}, 2, testonnx.Int64), 2: pb(1, 3, 2, int4), 0: pb(1, 0, 2, testonnx.Float),
	} {
		if found, err := needs(nest(places["initializer"], slices.Concat(shape, at))); err != nil || found["w"] != want {
			t.Errorf("got %v, %v, want %d", found, err, want)
		}
	}
}

func TestWhatAnotherParserMightReadDifferently(t *testing.T) {
	sound, outside := testonnx.External("w", 1, "w", 0), pb(13, pb(1, "location", 2, "../w"))
	tensor := func(fields ...[]byte) []byte { return nest(places["initializer"], slices.Concat(fields...)) }
	context := func(attribute ...any) []byte { return nest([]int{7, 1}, pb(5, pb(attribute...), 4, "EPContext")) }
	for what, c := range map[string]struct {
		model []byte
		words string
	}{
		"a second location":      {tensor(sound, outside), "may name only"},
		"a flag that overflows":  {tensor(outside, pb(2, 1, 14, 1<<32+1)), "may name only"},
		"halves that are merged": {nest([]int{7, 1, 5}, pb(5, outside, 5, pb(2, 1, 14, 1))), "may name only"},
		"a negative offset":      {tensor(testonnx.External("w", 1, "w", -4)), "as the offset or length"},
		"an endless shape":       {tensor(pb(1, -1, 1, -1, 2, 1, 14, 1, 13, pb(1, "location", 2, "w"))), "as the offset or length"},
		"a tag that overflows":   {tensor([]byte{0xf0, 0x80, 0x80, 0x80, 0x10, 1}), "not a whole"},
		"a group":                {tensor([]byte{0x1b, 0x1c}), "not a whole"},
		"a cut":                  {tensor(sound)[:20], "not a whole"},
		"endless nesting":        {nest(append([]int{7}, slices.Repeat([]int{1, 5, 6}, 50)...), nil), "not a whole"},
		"a compiled model":       {context(1, "embed_mode", 3, 0), "EPContext"},
		"its original":           {context(1, "onnx_model_filename", 4, "../m.onnx"), "EPContext"},
		"its caller's choice":    {context(1, "embed_mode", 3, 1, 21, "mode"), "EPContext"},
	} {
		_, err := Link(c.model, map[string][]byte{"w": make([]byte, 4)}, true)
		wantError(t, what, err, c.words)
	}
	for _, model := range [][]byte{context(1, "embed_mode", 3, 1), tensor(outside, pb(14, 0)), []byte("\x14\x00\x00\x00ORTM\xff")} {
		if linked, err := Link(model, nil, true); err != nil || !bytes.Equal(linked.Model, model) {
			t.Errorf("%q names no file, and became %q, %v", model, linked.Model, err)
		}
	}
}

func FuzzLink(f *testing.F) {
	for _, fields := range places {
		f.Add(nest(fields, testonnx.External("w", 2, "w", 1)))
	}
	f.Fuzz(func(t *testing.T, model []byte) {
		linked, err := Link(model, map[string][]byte{"w": make([]byte, 200)}, false)
		if _, needsErr := needs(model); err != nil {
			return
		} else if found, err := needs(linked.Model); errors.Join(needsErr, err) != nil || len(found) > 0 {
			t.Fatalf("%q became %q, which needs %v: %v, %v", model, linked.Model, found, needsErr, err)
		}
	})
}
