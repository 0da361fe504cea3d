package oci

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/vm/image"
)

const (
	maxDocument  = 4 << 20 // an index, manifest or configuration; registries have the same limit
	maxManifests = 64      // read in the search for one image
)

// A repository holds content by digest: a registry's repository, or an OCI layout.
type repository interface {
	manifest(digest) (io.ReadCloser, error)
	blob(digest) (io.ReadCloser, error)
}

type descriptor struct {
	Digest   digest
	Size     int64
	Platform *platform
}

// A manifest is an image, or with Manifests an index of them. OCI's and Docker's read alike.
type manifest struct {
	SchemaVersion int
	Manifests     []descriptor
	Config        descriptor
	Layers        []descriptor
}

type platform struct{ OS, Architecture, Variant string }

func (p platform) runsOn(arch string) bool { return p.OS == "linux" && p.Architecture == arch }

// baseline reports whether every processor of the architecture can run it.
func (p platform) baseline() bool { return p.Variant == "" || p.Variant == "v1" || p.Variant == "v8" }

func (p platform) String() string {
	return text.Line(text.Clip(strings.TrimSuffix(p.OS+"/"+p.Architecture+"/"+p.Variant, "/"), 60))
}

type configuration struct {
	platform
	Config struct {
		settings
		Volumes map[string]struct{}
	}
	RootFS struct {
		DiffIDs []digest `json:"diff_ids"`
	}
}

// settings is image.Config under OCI's names.
type settings struct {
	Env, Entrypoint, Cmd []string
	User, WorkingDir     string
}

// readDocument decodes JSON that must have the digest want, if any, and returns the digest it has.
func readDocument(r io.ReadCloser, want digest, into any) (digest, error) {
	defer r.Close()
	data, err := io.ReadAll(io.LimitReader(want.verify("digest", r), maxDocument+1))
	if err != nil {
		return "", err
	}
	if len(data) > maxDocument {
		return "", fmt.Errorf("larger than %d MiB", maxDocument>>20)
	}
	if err := json.Unmarshal(data, into); err != nil {
		return "", fmt.Errorf("damaged JSON: %w", err)
	}
	return digestOf(data), nil
}

func fetchDocument(open func(digest) (io.ReadCloser, error), want digest, into any) error {
	if want == "" {
		return errors.New("its digest is missing")
	}
	r, err := open(want)
	if err == nil {
		_, err = readDocument(r, want, into)
	}
	return err
}

// A search looks through manifests and indexes for an image that runs on arch.
type search struct {
	arch    string
	repo    repository
	visited int
	offered []string // the platforms that were passed over
}

func (s *search) accepts(p platform) bool {
	if p.runsOn(s.arch) {
		return true
	}
	// Signatures and attestations stand among images with the platform "unknown", or none.
	if p.OS != "unknown" && p.OS != "" && !slices.Contains(s.offered, p.String()) && len(s.offered) < 20 {
		s.offered = append(s.offered, p.String())
	}
	return false
}

// only returns the single image that a search found, or says why there is not exactly one.
func (s *search) only(found []*Source) (*Source, error) {
	found = slices.DeleteFunc(found, func(source *Source) bool { return source == nil })
	switch {
	case len(found) == 0 && len(s.offered) == 0:
		return nil, errors.New("it holds no container image")
	case len(found) == 0:
		return nil, fmt.Errorf("wrong architecture: the node needs linux/%s, and the image offers %s", s.arch, strings.Join(s.offered, ", "))
	case slices.ContainsFunc(found, func(source *Source) bool { return source.Meta.Source != found[0].Meta.Source }):
		return nil, fmt.Errorf("it holds several images for linux/%s (save the one that you want alone)", s.arch)
	}
	return found[0], nil
}

// follow returns the image that d leads to, or nil if it leads to none for this architecture.
func (s *search) follow(d descriptor) (*Source, error) {
	if d.Platform != nil && !s.accepts(*d.Platform) {
		return nil, nil
	}
	if s.visited++; s.visited > maxManifests {
		return nil, fmt.Errorf("it has more than %d manifests", maxManifests)
	}
	var m manifest
	if err := fetchDocument(s.repo.manifest, d.Digest, &m); err != nil {
		return nil, fmt.Errorf("manifest: %w", err)
	}
	return s.choose(m, d.Digest)
}

// choose is follow for a manifest that has been read.
func (s *search) choose(m manifest, id digest) (*Source, error) {
	if m.SchemaVersion != 2 {
		return nil, fmt.Errorf("manifests of schema %d are not supported (push the image again with a current tool)", m.SchemaVersion)
	}
	if m.Config.Digest != "" {
		return s.load(m, id)
	}
	for _, baseline := range []bool{true, false} {
		for _, d := range m.Manifests {
			if baseline != (d.Platform == nil || d.Platform.baseline()) {
				continue
			}
			if source, err := s.follow(d); source != nil || err != nil {
				return source, err
			}
		}
	}
	return nil, nil
}

func (s *search) load(m manifest, id digest) (*Source, error) {
	var config configuration
	if err := fetchDocument(s.repo.blob, m.Config.Digest, &config); err != nil {
		return nil, fmt.Errorf("configuration: %w", err)
	}
	if !s.accepts(config.platform) {
		return nil, nil
	}
	var layers []layer
	for _, d := range m.Layers {
		if d.Digest == "" || d.Size <= 0 {
			return nil, fmt.Errorf("manifest: layer %d has no digest or no size", len(layers)+1)
		}
		open := func() (io.ReadCloser, error) { return s.repo.blob(d.Digest) }
		layers = append(layers, layer{open: open, size: d.Size, digest: d.Digest})
	}
	return config.source(id, layers)
}

// source joins the configuration to the layers that it describes.
func (c configuration) source(id digest, layers []layer) (*Source, error) {
	diffIDs := c.RootFS.DiffIDs
	if len(diffIDs) != len(layers) || slices.Contains(diffIDs, "") {
		return nil, fmt.Errorf("configuration: it does not have a diff id for each of the %d layers", len(layers))
	}
	for i := range layers {
		layers[i].diffID = diffIDs[i]
	}
	meta := image.Image{Source: string(id), Arch: c.Architecture, Config: image.Config(c.Config.settings), Folders: slices.Sorted(maps.Keys(c.Config.Volumes))}
	return &Source{Meta: meta, layers: layers}, nil
}
