package oci

import (
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/hutch/hutch/vm/image"
)

const user, password = "ada", "open-sesame"

var lastProxied atomic.Value

// TestMain sets a proxy that refuses everything, since net/http reads the setting only once. It also
// keeps every test on this machine.
func TestMain(m *testing.M) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		lastProxied.Store(r.Method + " " + r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	defer proxy.Close()
	for name, value := range map[string]string{"HTTPS_PROXY": proxy.URL, "HTTP_PROXY": proxy.URL, "NO_PROXY": "", "no_proxy": ""} {
		check(os.Setenv(name, value))
	}
	m.Run()
}

func useDockerConfig(t *testing.T, config object) {
	t.Setenv("DOCKER_CONFIG", files{"config.json": jsonOf(config)}.folder(t))
	t.Setenv("DOCKER_AUTH_CONFIG", "")
}

func logIn(t *testing.T, host, password string) {
	useDockerConfig(t, object{"auths": object{host: object{"auth": base64.StdEncoding.EncodeToString([]byte(user + ":" + password))}}})
}

// startRegistry serves a registry that wants a password. A meddler may answer a GET in its place.
func startRegistry(t *testing.T, meddle func(http.ResponseWriter, *http.Request) bool) (host string) {
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if u, p, _ := r.BasicAuth(); u != user || p != password {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		} else if meddle == nil || r.Method != http.MethodGet || !meddle(w, r) {
			handler.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	host = server.Listener.Addr().String()
	logIn(t, host, password)
	return host
}

func upload(method, target, contentType, body string) *http.Response {
	request := must(http.NewRequest(method, target, strings.NewReader(body)))
	request.SetBasicAuth(user, password)
	request.Header.Set("Content-Type", contentType)
	response := must(http.DefaultClient.Do(request))
	defer response.Body.Close()
	if response.StatusCode >= 300 {
		panic(fmt.Sprintf("%s %s: %s %s", method, target, response.Status, must(io.ReadAll(response.Body))))
	}
	return response
}

// pushSample pushes acme/app:v1 for several platforms, and returns the digest of its arm64 manifest.
func pushSample(host string) digest {
	base := "http://" + host + "/v2/acme/app/"
	content := files{}
	manifests := []object{
		content.addManifest(configOf("amd64", lowerTar), gzipped(lowerTar)),
		content.addManifest(configOf("unknown")),
		content.addManifest(configOf("arm64", upperTar), gzipped(upperTar)),
		content.addManifest(configOf("arm64", lowerTar, upperTar), gzipped(lowerTar), zstdPacked(upperTar)),
	}
	for _, blob := range content {
		location := must(upload(http.MethodPost, base+"blobs/uploads/", "", "").Location())
		query := location.Query()
		query.Set("digest", string(digestOf([]byte(blob))))
		location.RawQuery = query.Encode()
		upload(http.MethodPut, location.String(), "application/octet-stream", blob)
	}
	for i, p := range []platform{{"linux", "amd64", ""}, {"unknown", "unknown", ""}, {"linux", "arm64", "v9"}, {"linux", "arm64", "v8"}} {
		manifests[i]["platform"] = object{"os": p.OS, "architecture": p.Architecture, "variant": p.Variant}
		d := manifests[i]["digest"].(digest)
		upload(http.MethodPut, base+"manifests/"+string(d), "application/vnd.oci.image.manifest.v1+json", content[blobPath(d)])
	}
	upload(http.MethodPut, base+"manifests/v1", "application/vnd.oci.image.index.v1+json", indexOf(manifests...))
	return manifests[3]["digest"].(digest)
}

func pullImage(t *testing.T, reference, arch string) (image.Image, error) {
	t.Helper()
	source, err := Pull(t.Context(), reference, arch)
	return transfer(t, source, err)
}

// checkRegistry runs what must hold of every registry.
func checkRegistry(t *testing.T, host string) {
	id := pushSample(host)
	for _, reference := range []string{host + "/acme/app:v1", host + "/acme/app@" + string(id)} {
		img, err := pullImage(t, reference, "arm64")
		wantFiles(t, img, err, merged)
		if img.Source != string(id) {
			t.Errorf("%s has source %s, want %s", reference, img.Source, id)
		}
	}
	_, err := pullImage(t, host+"/acme/app:v1", "riscv64")
	wantError(t, err, "wrong architecture: the node needs linux/riscv64, and the image offers linux/amd64, linux/arm64/v8, linux/arm64/v9")
	_, err = pullImage(t, host+"/acme/app@"+string(id), "amd64")
	wantError(t, err, "offers linux/arm64")
	_, err = pullImage(t, host+"/acme/app:v2", "arm64")
	wantError(t, err, "not found")
	logIn(t, host, "wrong")
	_, err = pullImage(t, host+"/acme/app:v1", "arm64")
	wantError(t, err, "docker login "+host)
}

func TestPull(t *testing.T) { checkRegistry(t, startRegistry(t, nil)) }

func TestPullAsksCredentialHelper(t *testing.T) {
	host := startRegistry(t, nil)
	pushSample(host)
	bin := t.TempDir()
	script := "#!/bin/sh\necho '" + jsonOf(object{"Username": user, "Secret": password}) + "'\n"
	check(os.WriteFile(filepath.Join(bin, "docker-credential-sample"), []byte(script), 0o755))
	t.Setenv("PATH", bin)
	useDockerConfig(t, object{"credHelpers": object{host: "sample"}})
	img, err := pullImage(t, host+"/acme/app:v1", "arm64")
	wantFiles(t, img, err, merged)
}

func TestPullRefusesWhatTheRegistryChanged(t *testing.T) {
	layer := gzipped(lowerTar)
	layerPath := "/blobs/" + string(digestOf([]byte(layer)))
	for _, c := range []struct {
		path, body string
		length     int
		want       string
	}{
		{layerPath, gzipped(files{"a": "b"}.tar()), 0, "layer 1 of 2: wrong digest"},
		{layerPath, layer[:len(layer)/2], len(layer), "cut short"},
		{"/manifests/sha256:", indexOf(), 0, "manifest: wrong digest"},
		{"/manifests/v1", `{"schemaVersion":1}`, 0, "schema 1"},
	} {
		host := startRegistry(t, func(w http.ResponseWriter, r *http.Request) bool {
			if !strings.Contains(r.URL.Path, c.path) {
				return false
			}
			w.Header().Set("Content-Length", fmt.Sprint(max(c.length, len(c.body))))
			_, _ = io.WriteString(w, c.body)
			return true
		})
		pushSample(host)
		_, err := pullImage(t, host+"/acme/app:v1", "arm64")
		wantError(t, err, c.want)
	}
}

func TestRedirectCarriesNoPassword(t *testing.T) {
	layer := gzipped(lowerTar)
	var authorization atomic.Value
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		authorization.Store(r.Header.Get("Authorization"))
		_, _ = io.WriteString(w, layer)
	}))
	defer storage.Close()
	host := startRegistry(t, func(w http.ResponseWriter, r *http.Request) bool {
		stored := strings.HasSuffix(r.URL.Path, string(digestOf([]byte(layer))))
		if stored {
			http.Redirect(w, r, storage.URL, http.StatusTemporaryRedirect)
		}
		return stored
	})
	pushSample(host)
	img, err := pullImage(t, host+"/acme/app:v1", "arm64")
	wantFiles(t, img, err, merged)
	if got := authorization.Load(); got != "" {
		t.Errorf("the storage server saw %q", got)
	}
}

func TestPullUsesProxy(t *testing.T) {
	useDockerConfig(t, object{})
	_, err := pullImage(t, "registry.test/acme/app:v1", "arm64")
	if got := lastProxied.Load(); err == nil || got != "CONNECT registry.test:443" {
		t.Errorf("the proxy saw %v, and the pull gave %v", got, err)
	}
}

func TestPullRefusesBadReference(t *testing.T) {
	_, err := pullImage(t, "registry.test/Not A Name", "arm64")
	wantError(t, err, "not an image reference")
}

// This dials nothing.
func TestPlainHTTPStaysOnThisMachine(t *testing.T) {
	for _, c := range []struct {
		registry, target string
		allowed          bool
	}{
		{"localhost:5000", "http://localhost:5000", true},
		{"[::1]:5000", "http://[::1]:5000", true},
		{"registry.test", "https://storage.test", true},
		{"192.168.1.9:5000", "http://192.168.1.9:5000", false},
		{"localhost:5000", "http://storage.test", false},
		{"registry.test", "http://127.0.0.1", false},
	} {
		if err := newNetwork(c.registry).permit(must(url.Parse(c.target))); (err == nil) != c.allowed {
			t.Errorf("from %s to %s: %v", c.registry, c.target, err)
		}
	}
}
