package grant

import (
	"errors"
	"fmt"
	"strings"

	"github.com/hutch/hutch/internal/protocol"
)

const maxURL = 16 << 10

// Request is the one form of a request that is judged and sent.
type Request struct {
	Method, Scheme, Host string
	Port                 int
	Path, Query          string // escaped
	User, Database       string // for Postgres, in place of a path
	Header               map[string][]string
	Upgrade              string             // the protocol asked for, in lower case
	Body                 []byte             // up to InspectLimit bytes, where NeedsBody asks for them
	BodyCut              bool               // there is more than Body
	Whole                protocol.WholeBody // all of a cut body, where NeedsWholeBody asks for it

	spelling string // the client's own of Path, where that differs; see SettleSpelling
}

// Canonical brings a request to its one form, and refuses what servers read in different ways.
// It leaves header as it is.
func Canonical(method, absoluteURL string, header map[string][]string) (*Request, error) {
	r := new(Request)
	var err error
	if r.Method, err = canonicalMethod(method); err != nil {
		return nil, err
	}
	if r.Header, r.Upgrade, err = canonicalHeader(header); err != nil {
		return nil, err
	}
	if err := r.setURL(absoluteURL); err != nil {
		return nil, err
	}
	return r, nil
}

var errLongURL = errors.New("the URL is longer than 16KiB (send the data in a body)")

func (r *Request) setURL(absolute string) error {
	if len(absolute) > maxURL {
		return errLongURL
	}
	scheme, rest, ok := strings.Cut(absolute, "://")
	if ok && strings.EqualFold(scheme, MQTT) {
		return r.setPublish(rest)
	}
	if ok && isPostgres(scheme) {
		return r.setDatabase(rest)
	}
	r.Scheme = httpScheme[strings.ToLower(scheme)]
	if !ok || r.Scheme == "" {
		return fmt.Errorf("%q is not an absolute URL (start it with https:// or http://)", clip(absolute))
	}
	hostPort, path, query, err := cutURL(rest)
	if err != nil {
		return err
	}
	if r.Host, r.Port, err = SplitHost(hostPort); err != nil {
		return err
	}
	if r.Host == PublishHost {
		_, place, _ := strings.Cut(rest, "/")
		return r.setPublish(place)
	}
	if r.Port == 0 {
		r.Port = defaultPort(r.Scheme)
	}
	if r.Path, err = canonicalPath(path); err != nil {
		return err
	}
	if path != r.Path && ownSpelling(path) != r.Path {
		r.spelling = ownSpelling(path)
	}
	r.Query = escapeQuery(query)
	if overridesMethod(r.Query) {
		return errors.New("the query has a parameter that overrides the method (send the method that is meant)")
	}
	if len(r.URL()) > maxURL {
		return errLongURL
	}
	return nil
}

// cutURL splits what follows "://".
func cutURL(rest string) (hostPort, path, query string, err error) {
	if strings.Contains(rest, "#") {
		return "", "", "", errors.New("the URL has a fragment (remove it, or write # as %23)")
	}
	hostPort, query, _ = strings.Cut(rest, "?")
	if slash := strings.IndexByte(hostPort, '/'); slash >= 0 {
		hostPort, path = hostPort[:slash], hostPort[slash:]
	}
	if strings.Contains(hostPort, "@") {
		return "", "", "", errors.New("the URL has a user name or password (remove it, and give the grant a secret)")
	}
	if strings.Count(hostPort, ":") > 1 && !strings.HasPrefix(hostPort, "[") {
		return "", "", "", fmt.Errorf("%q is not a host and port (put an IPv6 address in brackets)", clip(hostPort))
	}
	return hostPort, path, query, nil
}

// Connection is the request for a raw TCP connection.
func Connection(host string, port int) (*Request, error) {
	host, err := CanonicalHost(host)
	if err != nil {
		return nil, err
	}
	if port < 1 || port > 65535 {
		return nil, fmt.Errorf("%d is not a port (use 1 to 65535)", port)
	}
	return &Request{Method: "CONNECT", Scheme: "tcp", Host: host, Port: port}, nil
}

// IsHTTP is false for a raw connection, a publish and a statement.
func (r *Request) IsHTTP() bool { return r.Scheme == "https" || r.Scheme == "http" }

// Authority is the host, with the port unless it is the scheme's own.
func (r *Request) Authority() string { return authority(r.Scheme, r.Host, r.Port) }

// Origin is the URL without path and query.
func (r *Request) Origin() string { return r.Scheme + "://" + r.Authority() }

// URL is the absolute URL.
func (r *Request) URL() string {
	if r.Scheme == Postgres {
		return DatabaseURL(r.User, r.Host, r.Port, r.Database)
	}
	if r.Query == "" {
		return r.Origin() + r.Path
	}
	return r.Origin() + r.Path + "?" + r.Query
}
