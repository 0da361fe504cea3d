package huggingface

import (
	"cmp"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/hutch/hutch/internal/retry"
)

// remoteFile is a file of a repository.
type remoteFile struct {
	ref  Reference // with its File, and with a commit for Revision if the hub has named one
	size int64
	etag string // its SHA-256 if it is a large file, and otherwise its id in git
}

var (
	gitID     = regexp.MustCompile(`^[0-9a-f]{40}$`)
	sha256Sum = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

// stat describes a file. The hub does so in its redirect to a large file's storage, whose own tag is of no use.
func (h *Hub) stat(ctx context.Context, ref Reference, name string) (remoteFile, error) {
	file := remoteFile{ref: ref}
	file.ref.File = name
	note := func(response *http.Response) bool {
		if commit := response.Header.Get("X-Repo-Commit"); gitID.MatchString(commit) {
			file.ref.Revision = commit
		}
		file.etag = cmp.Or(file.etag, response.Header.Get("X-Linked-Etag"))
		return response.Header.Get("X-Linked-Size") == ""
	}
	response, err := h.send(ctx, request{method: http.MethodHead, path: filePath(ref, name), redirected: note})
	if err != nil {
		return file, err
	}
	defer response.Body.Close()
	note(response)
	file.etag = strings.Trim(strings.TrimPrefix(cmp.Or(file.etag, response.Header.Get("ETag")), "W/"), `"`)
	file.size, err = strconv.ParseInt(cmp.Or(response.Header.Get("X-Linked-Size"), response.Header.Get("Content-Length")), 10, 64)
	if err != nil || file.size < 0 || !gitID.MatchString(file.etag) && !sha256Sum.MatchString(file.etag) {
		return file, fmt.Errorf("%s gives no size or no digest for %s (is it Hugging Face, or a mirror of it?)", h.endpoint.Host, name)
	}
	return file, nil
}

func (f remoteFile) newHash() hash.Hash {
	if sha256Sum.MatchString(f.etag) {
		return sha256.New()
	}
	blob := sha1.New()
	fmt.Fprintf(blob, "blob %d\x00", f.size)
	return blob
}

// Progress is told how much of a file has arrived.
type Progress func(file string, done, total int64)

// receiver passes on a file's bytes, and counts and hashes them.
type receiver struct {
	remoteFile
	to       io.Writer
	progress Progress
	hash     hash.Hash
	done     int64
	err      error // of to
}

func (r *receiver) Write(p []byte) (n int, _ error) {
	n, r.err = r.to.Write(p)
	r.hash.Write(p[:n])
	r.done += int64(n)
	r.progress(r.ref.File, r.done, r.size)
	return n, r.err
}

// fetch writes a file, and goes on where a lost connection has left off. What it has written is sound only if it returns nil.
func (h *Hub) fetch(ctx context.Context, file remoteFile, to io.Writer, progress Progress) error {
	const mostFailures = 8 // in a row, with nothing gained
	r := &receiver{remoteFile: file, to: to, progress: progress, hash: file.newHash()}
	backoff := h.backoff
	for failures := 0; r.done < r.size; {
		before := r.done
		err := h.fetchRest(ctx, r)
		if r.done > before {
			failures = 0
			backoff.Reset()
		}
		failures++
		_, refused := errors.AsType[refusal](err)
		if err != nil && (r.err != nil || refused || failures > mostFailures || !retry.Sleep(ctx, backoff.Next())) {
			return fmt.Errorf("fetch %s: %w", file.ref.File, err)
		}
	}
	if fmt.Sprintf("%x", r.hash.Sum(nil)) != file.etag {
		return fmt.Errorf("%s arrived damaged: it does not have the digest that %s gave for it (pull it again)", file.ref.File, h.endpoint.Host)
	}
	return nil
}

func (h *Hub) fetchRest(ctx context.Context, r *receiver) error {
	response, err := h.sendOnce(ctx, request{method: http.MethodGet, path: filePath(r.ref, r.ref.File), from: r.done})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusPartialContent { // the server has started again
		_, err = io.CopyN(io.Discard, response.Body, r.done)
	}
	if err == nil {
		_, err = io.CopyN(r, response.Body, r.size-r.done)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("it ends after %d of its %d bytes", r.done, r.size)
	}
	return cmp.Or(err, r.err)
}
