package oci

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/vm/image"
)

var errDamagedSave = errors.New("it looks like a saved image, but its manifest.json or oci-layout is missing or damaged (save it again)")

// Open finds the image for arch in a folder or a tar, which may be compressed. Either can hold an
// OCI layout, the output of docker save, or a plain root file system, which is taken to be for arch.
func Open(ctx context.Context, source string, arch string) (*Source, error) {
	info, err := os.Stat(source)
	if err != nil {
		return nil, err
	}
	var found *Source
	switch {
	case info.IsDir():
		found, err = openFolder(source, arch)
	case info.Mode().IsRegular():
		found, err = openArchive(ctx, source, info.Size(), arch)
	default:
		err = errors.New("neither a file nor a folder (save it to a file first)")
	}
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", source, err)
	}
	found.ctx = ctx
	return found, nil
}

// A bundle is a folder or an archive that may hold a saved image.
type bundle interface {
	// size returns the length of a regular file, or an error if there is none of that name.
	size(name string) (int64, error)
	open(name string) (io.ReadCloser, error)
}

func has(b bundle, name string) bool {
	_, err := b.size(name)
	return err == nil
}

func readFile(b bundle, name string, want digest, into any) (id digest, err error) {
	r, err := b.open(name)
	if err == nil {
		id, err = readDocument(r, want, into)
	}
	if err != nil {
		return "", fmt.Errorf("%.200q: %w", name, err)
	}
	return id, nil
}

// findSaved returns the image saved in b, or nil if b is no saved image.
func findSaved(b bundle, arch string) (*Source, error) {
	if has(b, "oci-layout") {
		return findInLayout(b, arch)
	}
	var saved []savedImage
	_, err := readFile(b, "manifest.json", "", &saved)
	switch {
	case err == nil && len(saved) > 0 && saved[0].Config != "":
		return findInDockerSave(b, saved, arch)
	case has(b, "repositories"):
		return nil, errDamagedSave
	}
	return nil, nil
}

// plainRoot describes a root file system that comes with no configuration.
func plainRoot(kind, location, arch string, content layer) *Source {
	origin := kind + ":" + text.Line(text.Clip(filepath.Base(location), 64))
	return &Source{Meta: image.Image{Source: origin, Arch: arch}, layers: []layer{content}}
}

// A layout is the OCI form of a saved image, which docker save also writes since Docker 25.
type layout struct{ bundle }

func (l layout) manifest(d digest) (io.ReadCloser, error) { return l.blob(d) }

func (l layout) blob(d digest) (io.ReadCloser, error) {
	r, err := l.open("blobs/" + strings.Replace(string(d), ":", "/", 1))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is listed but missing (was the image saved for another architecture?)", d)
	}
	return r, err
}

func findInLayout(b bundle, arch string) (*Source, error) {
	var index manifest
	if _, err := readFile(b, "index.json", "", &index); err != nil {
		return nil, err
	}
	search := &search{arch: arch, repo: layout{b}}
	var found []*Source
	for _, d := range index.Manifests {
		source, err := search.follow(d)
		if err != nil {
			return nil, err
		}
		found = append(found, source)
	}
	return search.only(found)
}

// A savedImage is an entry in the manifest.json of docker save. Its strings name files.
type savedImage struct {
	Config string
	Layers []string
}

func findInDockerSave(b bundle, saved []savedImage, arch string) (*Source, error) {
	if len(saved) > maxManifests {
		return nil, fmt.Errorf("it has more than %d manifests", maxManifests)
	}
	search := &search{arch: arch}
	var found []*Source
	for _, entry := range saved {
		var config configuration
		id, err := readFile(b, entry.Config, digestInName(entry.Config), &config)
		if err != nil {
			return nil, err
		}
		if !search.accepts(config.platform) {
			continue
		}
		layers, err := entry.layers(b)
		if err != nil {
			return nil, err
		}
		source, err := config.source(id, layers) // this form has no manifest digest, only the image's id
		if err != nil {
			return nil, err
		}
		found = append(found, source)
	}
	return search.only(found)
}

func (s savedImage) layers(b bundle) ([]layer, error) {
	var layers []layer
	for _, name := range s.Layers {
		size, err := b.size(name)
		if err != nil {
			return nil, fmt.Errorf("layer %.200q: %w", name, err)
		}
		layers = append(layers, layer{size: size, open: func() (io.ReadCloser, error) { return b.open(name) }})
	}
	return layers, nil
}

// digestInName returns the digest that a configuration's file is named after, if it is.
func digestInName(name string) digest {
	sum := strings.TrimPrefix(strings.TrimSuffix(path.Base(name), ".json"), "sha256:")
	if !isHex(sum, 64) {
		return ""
	}
	return digest("sha256:" + sum)
}

// memberName cleans the name of a file in a bundle.
func memberName(name string) (string, error) {
	if !filepath.IsLocal(name) {
		return "", errors.New("the path climbs out of the image")
	}
	return path.Clean(name), nil
}
