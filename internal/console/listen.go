package console

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/httpapi"
)

const maxConnections = 256

// site is a listener with its settings. It does not change.
type site struct {
	*listener
	settings config.Console
	public   *url.URL // where people reach it
	url      string
	local    bool // only this machine does
}

type listener struct {
	address     *net.TCPAddr
	certificate *certificate // nil without TLS
	close       func()
}

// adjust opens, moves or closes the listener. While the settings are broken, it leaves it as it is.
func (s *Service) adjust() (*site, error) {
	s.adjusting.Lock()
	defer s.adjusting.Unlock()
	old := s.site.Load()
	var settings config.Console
	cfg, err := s.Config.Current()
	if err == nil {
		settings = cfg.Console
	} else if s.ctx.Err() == nil {
		return old, err
	}
	// Asked before and after, so that a browser which is being paired or revoked counts one way or the other.
	invited := !s.pairings.lastExpiry().IsZero()
	stored, err := s.pairings.read()
	invited = invited || !s.pairings.lastExpiry().IsZero()
	wanted := s.ctx.Err() == nil && err == nil && (settings.Listen != "" || len(settings.Webhooks) > 0 || invited || len(stored.Devices) > 0)
	if old != nil && (!wanted || old.settings.Listen != settings.Listen || old.settings.TLS != settings.TLS) {
		old.close()
		s.site.Store(nil)
		old = nil
	}
	if !wanted {
		return nil, err
	}
	next := &site{settings: settings}
	if old != nil {
		next.listener = old.listener
	} else if next.listener, err = s.listen(settings, stored.Port); err != nil {
		return nil, err
	}
	next.url = cmp.Or(settings.PublicURL, next.ownURL())
	next.public, _ = url.Parse(next.url)
	next.local = config.IsLoopback(next.public.Hostname())
	s.site.Store(next)
	if old == nil || !reflect.DeepEqual(old.settings, settings) {
		s.reconfigured.Raise() // for the webhooks, which go by the site
	}
	return next, nil
}

func (s *Service) listen(settings config.Console, lastPort int) (*listener, error) {
	l := &listener{}
	if settings.TLS.Cert != "" {
		l.certificate = &certificate{cert: settings.TLS.Cert, key: settings.TLS.Key}
		if _, err := l.certificate.get(nil); err != nil {
			return nil, err
		}
	}
	socket, err := s.bind(settings.Listen, lastPort)
	if err != nil {
		return nil, err
	}
	l.address, socket = socket.Addr().(*net.TCPAddr), netutil.LimitListener(socket, maxConnections)
	if l.certificate != nil {
		socket = tls.NewListener(socket, &tls.Config{GetCertificate: l.certificate.get, MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"}})
	}
	server := httpapi.NewServer(s.ctx, http.HandlerFunc(s.guard))
	server.MaxHeaderBytes = 32 << 10
	server.ErrorLog = log.New(io.Discard, "", 0) // strangers' handshakes must not wear out the disk
	s.work.Go(func() { _ = server.Serve(socket) })
	l.close = func() {
		server.Close()
		socket.Close() // Serve may not have begun
	}
	return l, nil
}

// bind takes the configured address, or else the loopback port of last time, or else any.
func (s *Service) bind(address string, lastPort int) (net.Listener, error) {
	if address != "" {
		socket, err := net.Listen("tcp", address)
		if err != nil {
			return nil, fmt.Errorf("%w (console.listen in %s)", err, s.Dir.Config())
		}
		return socket, nil
	}
	socket, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", lastPort))
	if err != nil {
		if socket, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			return nil, err
		}
	}
	if port := socket.Addr().(*net.TCPAddr).Port; port != lastPort {
		if err := s.pairings.change(func(file *pairingFile) error {
			file.Port = port
			return nil
		}); err != nil {
			socket.Close()
			return nil, err
		}
	}
	return socket, nil
}

// ownURL is the listener's, under a name that its certificate has.
func (l *listener) ownURL() string {
	scheme, host := "http", l.address.IP.String()
	if leaf := l.certificate.leaf(); leaf != nil {
		scheme = "https"
		names := append([]string{}, leaf.DNSNames...)
		for _, address := range leaf.IPAddresses {
			names = append(names, address.String())
		}
		if at := slices.IndexFunc(names, func(name string) bool { return !strings.Contains(name, "*") }); at >= 0 && leaf.VerifyHostname(host) != nil {
			host = names[at]
		}
	}
	return scheme + "://" + net.JoinHostPort(host, strconv.Itoa(l.address.Port)) + "/"
}

// certificate follows its files through renewals.
type certificate struct {
	cert, key string

	mu      sync.Mutex
	pair    *tls.Certificate
	changed time.Time
}

// get keeps the last good pair while a renewal is half written.
func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	info, err := os.Stat(c.cert)
	if err == nil && !info.ModTime().Equal(c.changed) {
		cert, certErr := os.ReadFile(c.cert)
		key, keyErr := os.ReadFile(c.key)
		pair, pairErr := tls.X509KeyPair([]byte(api.CleanSecret(cert)), []byte(api.CleanSecret(key)))
		if err = cmp.Or(certErr, keyErr, pairErr); err == nil {
			c.pair, c.changed = &pair, info.ModTime()
		}
	}
	if c.pair == nil {
		return nil, fmt.Errorf("console.tls: %w (give a certificate and its key, as PEM files)", err)
	}
	return c.pair, nil
}

func (c *certificate) leaf() *x509.Certificate {
	if c == nil {
		return nil
	}
	pair, _ := c.get(nil) // it has loaded once
	return pair.Leaf
}
