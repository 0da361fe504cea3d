package grant

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const maxHeader = 128 << 10

var (
	overrideHeaders = []string{"x-http-method-override", "x-http-method", "x-method-override", "x-original-method"}

	droppedHeaders = strings.Fields(
		// These belong to one hop, or the gate sets them.
		"connection proxy-connection keep-alive proxy-authenticate proxy-authorization te trailer " +
			"transfer-encoding upgrade http2-settings host content-length expect " +
			// These tell a server that another host, path or client was meant. So does x-forwarded-*.
			"forwarded x-original-url x-original-uri x-original-host x-rewrite-url x-host x-real-ip " +
			// These differ between tries, and would make each retry a new proposal.
			"x-stainless-retry-count kubectl-session traceparent tracestate baggage sentry-trace " +
			"x-amzn-trace-id x-cloud-trace-context b3 x-b3-traceid x-b3-spanid x-b3-parentspanid")
)

// canonicalHeader returns the headers to forward, and the protocol that they ask to upgrade to.
func canonicalHeader(header map[string][]string) (kept map[string][]string, upgrade string, err error) {
	all, size := map[string][]string{}, 0
	for _, name := range slices.Sorted(maps.Keys(header)) {
		if !isToken(name) {
			return nil, "", fmt.Errorf("%q is not a header name (use letters, digits and -)", clip(name))
		}
		if slices.Contains(overrideHeaders, foldHeader(name)) {
			return nil, "", fmt.Errorf("the header %s overrides the method (send the method that is meant)", name)
		}
		key := titleCase(name)
		for _, value := range header[name] {
			size += len(name) + len(value)
			if size > maxHeader {
				return nil, "", errors.New("the headers are larger than 128KiB (send the data in a body)")
			}
			if !isHeaderValue(value) {
				return nil, "", fmt.Errorf("the header %s holds a control character (remove it)", clip(name))
			}
			all[key] = append(all[key], strings.Trim(value, " \t"))
		}
	}
	if len(tokens(all["Content-Length"]))+len(all["Transfer-Encoding"]) > 1 {
		return nil, "", errors.New("the body's length is given twice (send one Content-Length or Transfer-Encoding)")
	}
	if len(all["Content-Type"]) > 1 {
		return nil, "", errors.New("the header Content-Type is given twice (send one)")
	}
	offers := slices.DeleteFunc(tokens(all["Upgrade"]), func(offer string) bool { return offer == "h2c" })
	if len(offers) > 1 {
		return nil, "", errors.New("the request offers several upgrades (offer one)")
	}
	for _, name := range tokens(all["Connection"]) {
		delete(all, titleCase(name))
	}
	maps.DeleteFunc(all, func(name string, _ []string) bool {
		name = foldHeader(name)
		return slices.Contains(droppedHeaders, name) || strings.HasPrefix(name, "x-forwarded-")
	})
	return all, strings.Join(offers, ""), nil
}

var headerSeparators = strings.NewReplacer("_", "-", ".", "-")

// foldHeader gives one spelling to the names that CGI-style servers cannot tell apart, such as X_A and X-A.
func foldHeader(name string) string { return headerSeparators.Replace(strings.ToLower(name)) }

// titleCase spells a name as net/http does.
func titleCase(name string) string {
	words := strings.Split(strings.ToLower(name), "-")
	for i, word := range words {
		if word != "" {
			words[i] = strings.ToUpper(word[:1]) + word[1:]
		}
	}
	return strings.Join(words, "-")
}

// tokens splits comma-separated values, in lower case.
func tokens(values []string) []string {
	return strings.FieldsFunc(strings.ToLower(strings.Join(values, ",")), func(r rune) bool { return r == ',' || r == ' ' || r == '\t' })
}

// CheckHeaderName refuses a header that cannot be forwarded, and so cannot carry a secret.
func CheckHeaderName(name string) error {
	if kept, _, err := canonicalHeader(map[string][]string{name: {"x"}}); err != nil || len(kept) == 0 {
		return fmt.Errorf("%q is not the name of a header that is forwarded (use one such as X-Api-Key)", clip(name))
	}
	return nil
}

func isToken(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool {
		return r > '~' || !isUnreserved(byte(r)) && !strings.ContainsRune("!#$%&'*+^`|", r)
	})
}

func isHeaderValue(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f })
}
