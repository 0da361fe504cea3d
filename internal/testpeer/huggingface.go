package testpeer

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// HuggingFace stands in for the hub, with one repository. Like the hub, it serves JSON files itself after a relative redirect, and
// redirects to another server for all others.
type HuggingFace struct {
	*httptest.Server
	storage *httptest.Server

	mu     sync.Mutex
	files  map[string][]byte
	token  string
	meddle func(http.ResponseWriter, *http.Request) bool
	log    []string
}

// The stand-in's repository, and the commit of its branch main.
const (
	HubRepo   = "acme/Models"
	HubCommit = "0123456789abcdef0123456789abcdef01234567"
)

// NewHuggingFace serves files by their paths. It wants the token, unless that is empty, and fails the test if its storage is sent one.
func NewHuggingFace(t testing.TB, token string, files map[string][]byte) *HuggingFace {
	h := &HuggingFace{files: files, token: token}
	h.storage = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("the token has followed a redirect to another server")
		}
		h.serveStorage(w, r)
	}))
	h.Server = httptest.NewServer(http.HandlerFunc(h.serveHub))
	t.Cleanup(h.storage.Close)
	t.Cleanup(h.Close)
	return h
}

// Meddle lets answer take the storage's requests, where it returns true.
func (h *HuggingFace) Meddle(answer func(http.ResponseWriter, *http.Request) bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.meddle = answer
}

// Downloads lists the files that the storage has been asked for since the last call.
func (h *HuggingFace) Downloads() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	log := h.log
	h.log = nil
	return strings.Join(log, " ")
}

func (h *HuggingFace) serveStorage(w http.ResponseWriter, r *http.Request) {
	h.mu.Lock()
	h.log = append(h.log, r.URL.Path[1:])
	meddle := h.meddle
	h.mu.Unlock()
	if meddle == nil || !meddle(w, r) {
		w.Header().Set("ETag", `"`+strings.Repeat("0", 64)+`"`) // it is not the file's SHA-256
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(h.files[r.URL.Path[1:]]))
	}
}

func (h *HuggingFace) serveHub(w http.ResponseWriter, r *http.Request) {
	path := strings.Replace(r.URL.Path, HubCommit, "main", 1)
	name, resolves := strings.CutPrefix(path, "/"+HubRepo+"/resolve/main/")
	name, cached := strings.CutPrefix(name, "/api/resolve-cache/")
	content, exists := h.files[name]
	w.Header().Set("X-Repo-Commit", HubCommit)
	switch {
	case h.token != "" && r.Header.Get("Authorization") != "Bearer "+h.token:
		w.WriteHeader(http.StatusUnauthorized)
	case path == "/api/models/"+HubRepo+"/revision/main":
		var siblings []map[string]string
		for _, name := range slices.Sorted(maps.Keys(h.files)) {
			siblings = append(siblings, map[string]string{"rfilename": name})
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"sha": HubCommit, "siblings": siblings})
	case !exists || !resolves && !cached:
		w.WriteHeader(http.StatusNotFound)
	case cached:
		w.Header().Set("ETag", fmt.Sprintf(`W/"%x"`, sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(content), content))))
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	case strings.HasSuffix(name, ".json"):
		http.Redirect(w, r, "/api/resolve-cache/"+name, http.StatusTemporaryRedirect)
	default:
		w.Header().Set("X-Linked-Etag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
		w.Header().Set("X-Linked-Size", fmt.Sprint(len(content)))
		http.Redirect(w, r, h.storage.URL+"/"+name, http.StatusFound)
	}
}
