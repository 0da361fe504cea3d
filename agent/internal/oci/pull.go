package oci

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/hutch/hutch/internal/text"
)

const manifestTypes = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, " +
	"application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json"

// Pull finds the image for arch in a registry, with the caller's Docker credentials.
func Pull(ctx context.Context, reference, arch string) (*Source, error) {
	ref, err := name.ParseReference(reference)
	if err != nil {
		return nil, fmt.Errorf("pull %.200q: not an image reference (write [HOST/]NAME[:TAG] or NAME@sha256:DIGEST, with NAME in lower case)", reference)
	}
	network := newNetwork(ref.Context().RegistryStr())
	source, err := pull(ctx, network, ref, arch)
	if err != nil {
		_ = network.Close()
		return nil, fmt.Errorf("pull %s: %w", reference, explain(err, ref.Context().RegistryStr()))
	}
	source.Meta.Name, source.ctx, source.close = reference, ctx, network.Close
	return source, nil
}

func pull(ctx context.Context, network *network, ref name.Reference, arch string) (*Source, error) {
	repo, err := signIn(ctx, network, ref.Context())
	if err != nil {
		return nil, err
	}
	var pinned digest
	if _, ok := ref.(name.Digest); ok {
		pinned = digest(ref.Identifier())
	}
	body, err := repo.get("manifests/"+ref.Identifier(), manifestTypes)
	if err != nil {
		return nil, err
	}
	var top manifest
	id, err := readDocument(body, pinned, &top)
	if err != nil {
		return nil, fmt.Errorf("manifest: %w", err)
	}
	search := &search{arch: arch, repo: repo}
	source, err := search.choose(top, id)
	if err != nil {
		return nil, err
	}
	return search.only([]*Source{source})
}

// A remoteRepository is one repository of a registry.
type remoteRepository struct {
	ctx    context.Context
	client *http.Client
	name   name.Repository
}

func signIn(ctx context.Context, network *network, repo name.Repository) (*remoteRepository, error) {
	credentials, err := authn.Resolve(ctx, authn.DefaultKeychain, repo)
	if err != nil {
		return nil, fmt.Errorf("read Docker's credentials: %w", err)
	}
	retrying := transport.NewRetry(network, transport.WithRetryStatusCodes(
		http.StatusInternalServerError, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout))
	signed, err := transport.NewWithContext(ctx, repo.Registry, credentials, retrying, []string{repo.Scope(transport.PullScope)})
	if err != nil {
		return nil, err
	}
	return &remoteRepository{ctx, &http.Client{Transport: signed}, repo}, nil
}

func (r *remoteRepository) manifest(d digest) (io.ReadCloser, error) {
	return r.get("manifests/"+string(d), manifestTypes)
}

func (r *remoteRepository) blob(d digest) (io.ReadCloser, error) {
	return r.get("blobs/"+string(d), "*/*")
}

func (r *remoteRepository) get(path, accept string) (io.ReadCloser, error) {
	url := fmt.Sprintf("%s://%s/v2/%s/%s", r.name.Scheme(), r.name.RegistryStr(), r.name.RepositoryStr(), path)
	request, err := http.NewRequestWithContext(r.ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", accept)
	response, err := r.client.Do(request)
	if err != nil {
		return nil, err
	}
	if err := transport.CheckError(response, http.StatusOK); err != nil {
		_ = response.Body.Close()
		return nil, explain(err, r.name.RegistryStr())
	}
	return response.Body, nil
}

// explain makes a registry's refusal safe to print, and adds the remedy.
func explain(err error, host string) error {
	var refusal *transport.Error
	if !errors.As(err, &refusal) {
		return err
	}
	reason := text.Line(text.Clip(refusal.Error(), 400))
	switch refusal.StatusCode {
	case http.StatusUnauthorized, http.StatusForbidden:
		return fmt.Errorf("access denied: %s (check the name, or run: docker login %s)", reason, host)
	case http.StatusNotFound:
		return fmt.Errorf("not found: %s (check the name and tag)", reason)
	}
	return errors.New(reason)
}
