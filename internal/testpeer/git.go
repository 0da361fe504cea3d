// Package testpeer runs real servers on loopback, for tests and the demo.
package testpeer

import (
	"bufio"
	"crypto/subtle"
	"fmt"
	"io"
	"net/http"
	"net/textproto"
	"os"
	"os/exec"
	"strconv"
	"strings"
)

// GitHandler serves the repositories under root through git http-backend, for
// fetching and pushing. It asks for token, as a Bearer token or a Basic password.
func GitHandler(root, token string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !hasToken(r, token) {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			http.Error(w, "a token is required", http.StatusUnauthorized)
			return
		}
		if err := runBackend(w, r, root); err != nil {
			http.Error(w, "git http-backend: "+err.Error(), http.StatusInternalServerError)
		}
	})
}

func hasToken(r *http.Request, token string) bool {
	given, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	if !ok {
		_, given, ok = r.BasicAuth()
	}
	return ok && subtle.ConstantTimeCompare([]byte(given), []byte(token)) == 1
}

// runBackend speaks CGI itself, because net/http/cgi refuses chunked requests.
// It returns an error only while nothing has been written to w.
func runBackend(w http.ResponseWriter, r *http.Request, root string) error {
	// The backend may start to answer before it has read the whole pack. HTTP/2
	// allows that without being asked.
	_ = http.NewResponseController(w).EnableFullDuplex()
	backend := exec.CommandContext(r.Context(), "git", "http-backend")
	backend.Stdin = r.Body
	backend.Env = []string{
		"PATH=" + os.Getenv("PATH"),
		"GIT_CONFIG_NOSYSTEM=1",
		"GIT_PROJECT_ROOT=" + root,
		"GIT_HTTP_EXPORT_ALL=1",
		"GIT_PROTOCOL=" + r.Header.Get("Git-Protocol"),
		"REMOTE_USER=git", // pushing needs a user
		"REQUEST_METHOD=" + r.Method,
		"PATH_INFO=" + r.URL.Path,
		"QUERY_STRING=" + r.URL.RawQuery,
		"CONTENT_TYPE=" + r.Header.Get("Content-Type"),
		"HTTP_CONTENT_ENCODING=" + r.Header.Get("Content-Encoding"),
	}
	stdout, err := backend.StdoutPipe()
	if err != nil {
		return err
	}
	if err := backend.Start(); err != nil {
		return err
	}
	defer func() {
		stdout.Close()
		_ = backend.Wait() // its reply tells the client of any failure
	}()

	reply := bufio.NewReader(stdout)
	header, err := textproto.NewReader(reply).ReadMIMEHeader()
	if err != nil {
		return fmt.Errorf("read reply: %w", err)
	}
	code, _, _ := strings.Cut(header.Get("Status"), " ")
	header.Del("Status")
	for name, values := range header {
		w.Header()[name] = values
	}
	if status, err := strconv.Atoi(code); err == nil {
		w.WriteHeader(status)
	}
	_, _ = io.Copy(w, reply) // fails only when the client has left
	return nil
}
