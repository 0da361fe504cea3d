package grant

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hutch/hutch/internal/text"
)

// target is the value of a line's first key.
type target struct {
	methods []string // nil where the line lists none
	scheme  string   // http, https, tcp, mqtt or postgres
	host    string
	port    int
	path    pathPattern
	query   queryPattern
}

var (
	safeMethods   = []string{"GET", "HEAD", "OPTIONS"}
	writeMethods  = []string{"POST", "PUT", "PATCH", "DELETE"}
	commonMethods = slices.Concat(safeMethods, writeMethods)
	// rareMethods are real methods that would otherwise be refused as typos.
	rareMethods = []string{"LIST", "SET"}
	methodName  = regexp.MustCompile(`^[A-Za-z][A-Za-z_-]{0,31}$`)

	httpScheme = map[string]string{"https": "https", "http": "http", "wss": "https", "ws": "http"}
)

// maxLine leaves room for methods before the longest URL.
const maxLine = maxURL + 256

func parseTarget(k kind, value string) (t target, err error) {
	if len(value) > maxLine {
		return t, errors.New("the line is longer than 16KiB (shorten it with * or **)")
	}
	if k == kindTCP && !strings.Contains(value, "://") {
		value = "tcp://" + value
	}
	before, rest, ok := strings.Cut(value, "://")
	if !ok {
		return t, missingScheme(k, value)
	}
	if strings.Contains(rest, " ") {
		return t, fmt.Errorf("%q has a space in or after its URL (write a space as %%20, put methods first, and give each URL its own line)", clip(value))
	}
	split := strings.LastIndexAny(before, " ,") + 1
	if t.methods, err = parseMethods(before[:split]); err != nil {
		return t, err
	}
	if strings.EqualFold(before[split:], MQTT) {
		err = t.setTopics(k, rest)
		return t, err
	}
	if isPostgres(before[split:]) {
		err = t.setDatabases(k, rest)
		return t, err
	}
	if t.scheme, err = parseScheme(k, strings.ToLower(before[split:])); err != nil {
		return t, err
	}
	if t.methods != nil && (k == kindWebSocket || t.scheme == "tcp") {
		return t, errors.New("a connection has no methods (remove them)")
	}
	hostPort, path, query, err := cutURL(rest)
	if err != nil {
		return t, err
	}
	if err := t.setAuthority(hostPort); err != nil {
		return t, err
	}
	if t.scheme == "tcp" && (t.port == 0 || len(path) > 1 || query != "") {
		return t, errors.New("a TCP connection takes a host and a port, and no path (such as db.lan:5432)")
	}
	if t.scheme == "tcp" || k == kindDeny && path == "" {
		path = "/**"
	}
	if t.path, err = parsePathPattern(path); err != nil {
		return t, err
	}
	t.query, err = parseQueryPattern(query)
	return t, err
}

func missingScheme(k kind, value string) error {
	scheme, split := "https://", strings.LastIndexByte(value, ' ')+1
	if k == kindWebSocket {
		scheme = "wss://"
	}
	place := value[split:]
	if typed, after, ok := strings.Cut(place, "/"); ok && httpScheme[strings.TrimSuffix(typed, ":")] != "" {
		place = strings.TrimLeft(after, "/")
	}
	if !strings.Contains(place, "/") {
		place += "/**"
	}
	if !strings.Contains(place, ".") || place[0] == '/' {
		return fmt.Errorf("%q is not a URL (write one such as %sapi.example.com/**)", clip(value), scheme)
	}
	return fmt.Errorf("%q has no scheme (did you mean %s?)", clip(value), text.Line(clip(value[:split]+scheme+place)))
}

func parseMethods(list string) ([]string, error) {
	var methods []string
	for word := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ' ' || r == ',' || r == '|' }) {
		method, err := canonicalMethod(word)
		if err != nil {
			return nil, err
		}
		if method == "ANY" || method == "ALL" {
			return nil, fmt.Errorf("%s is not a method (list them, as in POST,PUT, or leave them out)", method)
		}
		nearest := text.Nearest(method, commonMethods)
		if nearest != "" && nearest != method && !slices.Contains(rareMethods, method) {
			return nil, fmt.Errorf("unknown method %s (did you mean %s?)", word, nearest)
		}
		methods = append(methods, method)
	}
	return methods, nil
}

func canonicalMethod(method string) (string, error) {
	if !methodName.MatchString(method) {
		return "", fmt.Errorf("%q is not a method (use one such as GET or POST)", clip(method))
	}
	method = strings.ToUpper(method)
	if method == "CONNECT" || method == "TRACE" || method == "TRACK" {
		return "", fmt.Errorf("the method %s is never forwarded (reach the host directly, under a read, write or tcp line)", method)
	}
	return method, nil
}

func parseScheme(k kind, scheme string) (string, error) {
	switch {
	case scheme == "tcp" && (k == kindTCP || k == kindDeny):
		return scheme, nil
	case scheme == "tcp" || k == kindTCP:
		return "", errors.New("a raw connection has a line of its own, without a scheme (such as tcp: db.lan:5432)")
	case scheme == "mqtts":
		return "", errors.New("a line says mqtt://BROKER/TOPIC (whether the broker has TLS is set under brokers in hutch.yaml)")
	case httpScheme[scheme] == "":
		return "", fmt.Errorf("unknown scheme %q (%s)", clip(scheme), text.Hint(scheme, []string{"https", "http", "wss", "ws", MQTT, Postgres}))
	case scheme[0] == 'w' && (k == kindRead || k == kindWrite):
		return "", fmt.Errorf("a WebSocket cannot be inspected, so it has a line of its own (write websocket: in place of %s:)", k)
	}
	return httpScheme[scheme], nil
}

func (t *target) setAuthority(hostPort string) (err error) {
	host, digits := cutPort(hostPort)
	if t.host, err = parseHostPattern(host); err != nil {
		return err
	}
	switch digits {
	case "":
		t.port = defaultPort(t.scheme)
	case "*":
		t.port = anyPort
	default:
		t.port, err = parsePort(digits)
	}
	return err
}
