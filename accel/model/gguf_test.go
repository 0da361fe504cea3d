package model

import (
	"bytes"
	"encoding/binary"
	"strings"
	"testing"
)

// ggufFile encodes pairs of a key and its value.
func ggufFile(pairs ...any) []byte {
	put := func(to []byte, values ...any) []byte {
		for _, value := range values {
			if s, ok := value.(string); ok {
				to = append(binary.LittleEndian.AppendUint64(to, uint64(len(s))), s...)
			} else {
				to, _ = binary.Append(to, binary.LittleEndian, value)
			}
		}
		return to
	}
	file := put([]byte("GGUF"), uint32(3), uint64(0), uint64(len(pairs)/2))
	for i := 0; i < len(pairs); i += 2 {
		switch value := pairs[i+1].(type) {
		case int:
			file = put(file, pairs[i], uint32(4), uint32(value))
		case bool:
			file = put(file, pairs[i], uint32(7), value)
		case string:
			file = put(file, pairs[i], uint32(ggufString), value)
		case []int32:
			file = put(file, pairs[i], uint32(ggufArray), uint32(5), uint64(len(value)), value)
		case []string:
			file = put(file, pairs[i], uint32(ggufArray), uint32(ggufString), uint64(2), value[0], value[1])
		}
	}
	return file
}

var smolLM2 = ggufFile("general.architecture", "llama", "tokenizer.ggml.tokens", []string{"a", "b"}, "llama.context_length", 8192,
	"llama.embedding_length", 576, "llama.block_count", 30, "llama.attention.head_count", 9, "llama.attention.head_count_kv", []int32{1, 3, 2})

func TestALanguageModelsMemoryFollowsItsContext(t *testing.T) {
	header, err := ReadHeader(bytes.NewReader(smolLM2))
	if err != nil || header.OnlyEmbeds() {
		t.Fatal(header, err)
	}
	// llama-server reports a cache of 90 MiB for this model's 4,096 tokens.
	for context, want := range map[int]int64{0: 100 + 90 + 128, 8192: 100 + 180 + 128} {
		if got := header.Memory(Settings{Context: context}, 100<<20) >> 20; got != want {
			t.Errorf("a context of %d takes %d MiB, want %d", context, got, want)
		}
	}
	header, err = ReadHeader(bytes.NewReader(ggufFile("bert.context_length", 512, "bert.attention.causal", false)))
	if err != nil || !header.OnlyEmbeds() || header.Context(Settings{}) != 512 {
		t.Errorf("an embedding model: %v, %v", header, err)
	}
}

func TestABadGGUFFileIsNamed(t *testing.T) {
	cases := map[string]string{
		"version https://git-lfs.github.com/spec/v1": "not a little-endian GGUF file",
		string(ggufFile("split.count", 3)):           "one of 3 parts",
	}
	for length := 8; length < len(smolLM2); length++ {
		cases[string(smolLM2[:length])] = "cut short"
	}
	for file, want := range cases {
		if _, err := ReadHeader(strings.NewReader(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", file, err, want)
		}
	}
}

func FuzzGGUFHeader(f *testing.F) {
	f.Add(smolLM2)
	f.Fuzz(func(t *testing.T, file []byte) {
		if header, err := ReadHeader(bytes.NewReader(file)); err == nil && (header.Memory(Settings{}, 1) < 1 || header.Context(Settings{}) < 1) {
			t.Errorf("%v takes no memory or no tokens", header)
		}
	})
}

func TestOnlyALanguageModelHasAContext(t *testing.T) {
	for want, s := range map[string]Settings{
		"":                    {File: "Chat.GGUF", Context: 512, Mean: []Number{}},
		"for language models": {File: "a.onnx", Context: 512},
		"no labels":           {File: "a.gguf", Size: "2x2"},
		"1 to":                {File: "a.gguf", Context: -1},
	} {
		if err := s.Validate(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", s, err, want)
		}
	}
}
