package huggingface

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/hutch/hutch/internal/text"
)

// choose picks the file for a reference that names none, or only a folder.
func (h *Hub) choose(ctx context.Context, ref Reference) (string, error) {
	var repo struct{ Siblings []struct{ Rfilename string } }
	if err := h.getJSON(ctx, "/api/models/"+ref.Repo+"/revision/"+escapedRevision(ref), &repo); err != nil {
		return "", fmt.Errorf("list its files: %w", err)
	}
	var all []string
	for _, sibling := range repo.Siblings {
		// A multimodal projector comes with a language model, and is none itself.
		if name := sibling.Rfilename; isPath(name) && isModelFile(name) && !strings.HasPrefix(path.Base(name), "mmproj") {
			all = append(all, name)
		}
	}
	if len(all) == 0 {
		return "", errors.New("it has no .onnx or .gguf file (look for a copy of it whose name ends in ONNX or GGUF, or export it yourself)")
	}
	fitting := slices.DeleteFunc(slices.Clone(all), func(name string) bool {
		return ref.File != "" && !strings.HasPrefix(name, ref.File+"/") || ref.Variant != "" && !isVariant(name, ref.Variant)
	})
	usual := slices.DeleteFunc(slices.Clone(fitting), func(name string) bool { return path.Base(name) != "model.onnx" })
	switch {
	case len(fitting) == 1:
		return fitting[0], nil
	case len(usual) == 1:
		return usual[0], nil
	case len(fitting) == 0:
		return "", fmt.Errorf("it has no such model (write %s/FILE, with one of: %s)", ref.Repo, listOf(all))
	}
	return "", fmt.Errorf("it has several models (write %s/FILE, with one of: %s)", ref.Repo, listOf(fitting))
}

func listOf(names []string) string { return text.Clip(strings.Join(names, ", "), 2000) }

// shard matches the end of the name of one part of a GGUF model.
var shard = regexp.MustCompile(`(?i)-\d{5}-of-0*([2-9]|[1-9]\d+)\.gguf$`)

// isVariant reports whether a file's name ends in a word such as Q4_K_M.
func isVariant(name, variant string) bool {
	stem := strings.TrimSuffix(shard.ReplaceAllString(name, ".gguf"), path.Ext(name))
	before, found := strings.CutSuffix(strings.ToLower(stem), strings.ToLower(variant))
	return found && (before == "" || strings.ContainsAny(before[len(before)-1:], "-_./"))
}
