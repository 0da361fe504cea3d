package grant

import (
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// anyPort is the port of a line that ends its host in ":*".
const anyPort = -1

var (
	hostName = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*$`)
	// Resolvers read a name with such an ending as an IPv4 address in some other notation.
	numericEnding = regexp.MustCompile(`(^|\.)(\d+|0x[0-9a-f]*)$`)
)

// CanonicalHost gives a name or address its one spelling: lower case, no final dot, no brackets.
func CanonicalHost(host string) (string, error) {
	bare := strings.TrimSuffix(host, ".")
	if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") && strings.Contains(host, ":") {
		bare = host[1 : len(host)-1]
	}
	if address, err := netip.ParseAddr(bare); err == nil {
		if address.Zone() != "" || address.Is4In6() {
			return "", fmt.Errorf("address %q has a zone or wraps an IPv4 address (write it plainly, like 192.0.2.1 or [2001:db8::1])", clip(host))
		}
		return address.String(), nil
	}
	if len(bare) > 253 || !hostName.MatchString(bare) {
		return "", fmt.Errorf("%q is not a host name (use ASCII letters, digits, - and dots; write other scripts in their xn-- form)", clip(host))
	}
	bare = strings.ToLower(bare)
	if numericEnding.MatchString(bare) {
		return "", fmt.Errorf("%q is an odd spelling of an address (write four decimal numbers, like 192.0.2.1)", host)
	}
	return bare, nil
}

// SplitHost splits host[:port] and makes the host canonical. The port is 0 if there is none.
func SplitHost(hostPort string) (host string, port int, err error) {
	host, digits := cutPort(hostPort)
	if host, err = CanonicalHost(host); err != nil {
		return "", 0, err
	}
	port, err = parsePort(digits)
	return host, port, err
}

// JoinHost is the inverse of SplitHost.
func JoinHost(host string, port int) string {
	if port == 0 {
		return host
	}
	return authority("", host, port)
}

// cutPort leaves an IPv6 address without brackets whole.
func cutPort(s string) (host, port string) {
	i := strings.LastIndexByte(s, ':')
	if i <= 0 || i == len(s)-1 || s[i-1] != ']' && strings.Count(s, ":") > 1 {
		return s, ""
	}
	return s[:i], s[i+1:]
}

func parsePort(digits string) (int, error) {
	if digits == "" {
		return 0, nil
	}
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%q is not a port (use 1 to 65535)", clip(digits))
	}
	return int(port), nil
}

func defaultPort(scheme string) int {
	switch scheme {
	case "http":
		return 80
	case "https":
		return 443
	}
	return 0
}

func authority(scheme, host string, port int) string {
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	switch port {
	case defaultPort(scheme):
		return host
	case anyPort:
		return host + ":*"
	}
	return host + ":" + strconv.Itoa(port)
}

func parseHostPattern(pattern string) (string, error) {
	if pattern == "*" || pattern == "**" {
		return "*", nil
	}
	wildcard, rest := "", pattern
	if label, after, _ := strings.Cut(pattern, "."); label == "*" || label == "**" {
		wildcard, rest = label+".", after
	}
	if strings.Contains(rest, "*") {
		return "", fmt.Errorf("host %q has a * that is not its whole first label (write *.a.test or **.a.test, and start a path with /)", clip(pattern))
	}
	host, err := CanonicalHost(rest)
	switch {
	case err != nil:
		return "", err
	case isOwnMachine(host):
		return "", fmt.Errorf("%s is the VM itself, which needs no grant "+
			"(to reach a service on the node, give it a name with hutch host add, and grant that name)", pattern)
	case wildcard != "" && (isAddress(host) || under(host, "hutch")):
		return "", fmt.Errorf("%s matches nothing: wildcards cover neither addresses nor .hutch (name each host)", pattern)
	}
	return wildcard + host, nil
}

// hostKeys lists every host pattern that matches a canonical host.
func hostKeys(host string) []string {
	keys := []string{host}
	if isAddress(host) || isOwnMachine(host) || under(host, "hutch") {
		return keys
	}
	_, parent, ok := strings.Cut(host, ".")
	if ok {
		keys = append(keys, "*."+parent)
	}
	for ; ok; _, parent, ok = strings.Cut(parent, ".") {
		keys = append(keys, "**."+parent)
	}
	return append(keys, "*")
}

func isAddress(host string) bool {
	if host == "" || host[len(host)-1] > '9' && !strings.Contains(host, ":") { // for most names, this avoids allocating ParseAddr's error
		return false
	}
	_, err := netip.ParseAddr(host)
	return err == nil
}

func isOwnMachine(host string) bool {
	address, _ := netip.ParseAddr(host)
	return address.IsLoopback() || address.IsUnspecified() || under(host, "localhost")
}

func under(host, domain string) bool { return strings.HasSuffix("."+host, "."+domain) }
