package oci

import (
	"fmt"
	"net/http"
	"net/url"

	"github.com/hutch/hutch/agent/internal/download"
)

// A network carries the requests of one pull, to the registry and wherever that redirects.
type network struct {
	download.Transport
	local bool // the registry is on this machine
}

func newNetwork(registry string) *network {
	return &network{download.NewTransport(), download.IsLoopback(&url.URL{Host: registry})}
}

// permit refuses plain HTTP off this machine. The library would fall back to it, password and all,
// for any private address.
func (n *network) permit(u *url.URL) error {
	if u.Scheme == "https" || n.local && download.IsLoopback(u) {
		return nil
	}
	return fmt.Errorf("plain HTTP to %.100q is refused: only a registry on localhost may go without TLS", u.Host)
}

func (n *network) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := n.permit(request.URL); err != nil {
		return nil, err
	}
	return n.Transport.RoundTrip(request)
}
