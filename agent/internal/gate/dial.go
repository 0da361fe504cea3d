package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
)

const dialTimeout = 30 * time.Second

// network is how the gate resolves names and opens connections. Tests replace its parts.
type network struct {
	resolve func(ctx context.Context, name string) ([]netip.Addr, error)
	connect func(ctx context.Context, address string) (net.Conn, error)
	proxy   func(*http.Request) (*url.URL, error)
}

var realNetwork = network{
	resolve: func(ctx context.Context, name string) ([]netip.Addr, error) {
		return net.DefaultResolver.LookupNetIP(ctx, "ip", name)
	},
	connect: func(ctx context.Context, address string) (net.Conn, error) {
		return (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", address)
	},
	proxy: http.ProxyFromEnvironment,
}

// dial reaches a host that has been judged. It resolves a name once, and
// connects to the addresses that it checked.
func (n network) dial(ctx context.Context, cfg *config.Config, name string, port int) (net.Conn, error) {
	if host, listed := cfg.Host(name, port); listed {
		return n.connect(ctx, listedAddress(host, name, port))
	}
	addresses, err := n.check(ctx, name)
	if err != nil {
		return nil, err
	}
	const maxTries = 4
	addresses = addresses[:min(len(addresses), maxTries)]
	for _, address := range addresses {
		attempt, cancel := context.WithTimeout(ctx, dialTimeout/time.Duration(len(addresses)))
		var conn net.Conn
		conn, err = n.connect(attempt, netip.AddrPortFrom(address, uint16(port)).String())
		cancel()
		if err == nil {
			return conn, nil
		}
	}
	return nil, err
}

func listedAddress(host api.HostSettings, name string, port int) string {
	if _, _, err := net.SplitHostPort(host.Address); err == nil {
		return host.Address
	}
	return net.JoinHostPort(strings.Trim(cmp.Or(host.Address, name), "[]"), strconv.Itoa(port))
}

// check returns the addresses of a host that hosts does not list, if all may be used.
func (n network) check(ctx context.Context, name string) ([]netip.Addr, error) {
	if literal, err := netip.ParseAddr(name); err == nil {
		// No wildcard matches an address, so a grant has named this one.
		literal = literal.Unmap()
		if !literal.IsGlobalUnicast() || isMetadata(literal) {
			return nil, forbidden{fmt.Errorf("%s is the node itself or its own link (give it a name with hutch host add)", name)}
		}
		return []netip.Addr{literal}, nil
	}
	addresses, err := n.resolve(ctx, name)
	if err != nil {
		return nil, err
	}
	for i := range addresses {
		addresses[i] = addresses[i].Unmap()
		if !isPublic(addresses[i]) {
			return nil, forbidden{fmt.Errorf("%s has a private address, and is not listed (hutch host add %[1]s)", name)}
		}
	}
	if len(addresses) == 0 {
		return nil, errors.New(name + " has no address")
	}
	return alternateFamilies(addresses), nil
}

// alternateFamilies moves an address of the other IP family to second place, so that it is tried even if the first family has no route.
func alternateFamilies(addresses []netip.Addr) []netip.Addr {
	if other := slices.IndexFunc(addresses, func(a netip.Addr) bool { return a.Is4() != addresses[0].Is4() }); other > 1 {
		addresses[1], addresses[other] = addresses[other], addresses[1]
	}
	return addresses
}

func prefixes(list ...string) (parsed []netip.Prefix) {
	for _, prefix := range list {
		parsed = append(parsed, netip.MustParsePrefix(prefix))
	}
	return parsed
}

var (
	// notPublic is what netip does not already know: shared, reserved and tunnelled space.
	notPublic = prefixes("0.0.0.0/8", "100.64.0.0/10", "192.0.0.0/24", "198.18.0.0/15", "240.0.0.0/4",
		"::/96", "64:ff9b:1::/48", "2001::/32", "2002::/16", "fec0::/10")
	// metadata are the cloud instance services that are not link-local.
	metadata = prefixes("100.100.100.200/32", "168.63.129.16/32", "fd00:ec2::254/128")
	nat64    = netip.MustParsePrefix("64:ff9b::/96")
)

func inAny(list []netip.Prefix, address netip.Addr) bool {
	return slices.ContainsFunc(list, func(p netip.Prefix) bool { return p.Contains(address.WithZone("")) })
}

func isMetadata(address netip.Addr) bool { return inAny(metadata, address) }

func isPublic(address netip.Addr) bool {
	if nat64.Contains(address) { // mobile networks reach IPv4 this way, so the embedded address is judged
		address = netip.AddrFrom4([4]byte(address.AsSlice()[12:]))
	}
	return address.IsGlobalUnicast() && !address.IsPrivate() && !inAny(notPublic, address) && !isMetadata(address)
}
