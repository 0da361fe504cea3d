package console

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/config"
)

// maxRequests bounds the requests under way. One more is refused.
const maxRequests = 256

// Trusted types with no policy make the browser refuse every way from a string to markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// guard is the first to see every request.
func (s *Service) guard(w http.ResponseWriter, r *http.Request) {
	for name, value := range map[string]string{
		"Content-Security-Policy": contentPolicy, "X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY", "Cache-Control": "no-store",
		"Referrer-Policy": "same-origin", "Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Resource-Policy": "same-origin",
	} {
		w.Header().Set(name, value)
	}
	site := s.site.Load()
	select {
	case s.requests <- struct{}{}:
		defer func() { <-s.requests }()
	default:
		site = nil
	}
	if site == nil {
		http.Error(w, "the console is busy: try again", http.StatusServiceUnavailable)
		return
	}
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Minute)) // streams renew it
	// A reverse proxy may or may not strip the public URL's path.
	if prefix := site.public.Path; r.URL.Path+"/" == prefix {
		http.Redirect(w, r, prefix, http.StatusFound)
		return
	} else if rest, ok := strings.CutPrefix(r.URL.Path, prefix); ok {
		r.URL.Path, r.URL.RawPath = "/"+rest, ""
	}
	switch {
	case r.URL.Path == "/healthz":
		s.health(w)
	case r.URL.Path == "/metrics":
		s.metrics(w, r, site)
	case !site.answersTo(r.Host):
		http.Error(w, "this console does not go by that name (set console.public_url)", http.StatusMisdirectedRequest)
	case !site.isOwnPage(r):
		http.Error(w, "the request came from another site's page", http.StatusForbidden)
	default:
		s.routes.ServeHTTP(w, r)
	}
}

func hostname(host string) string { return (&url.URL{Host: host}).Hostname() }

// answersTo keeps out a page whose own name has been pointed at this address. Any port will do, for tunnels.
func (s *site) answersTo(host string) bool {
	name, leaf := hostname(host), s.certificate.leaf()
	return config.IsLoopback(name) || strings.EqualFold(name, s.public.Hostname()) || leaf != nil && leaf.VerifyHostname(name) == nil
}

// isOwnPage lets other sites link to the console, and no more.
func (s *site) isOwnPage(r *http.Request) bool {
	if !strings.HasPrefix(r.URL.Path, "/api/") {
		return true
	}
	if from := r.Header.Get("Sec-Fetch-Site"); from != "" {
		return from == "same-origin" || from == "none"
	}
	own := "http://" + r.Host
	if r.TLS != nil {
		own = "https://" + r.Host
	}
	return slices.Contains([]string{"", own, s.public.Scheme + "://" + s.public.Host}, r.Header.Get("Origin"))
}
