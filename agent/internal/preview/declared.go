package preview

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/hutch/hutch/internal/protocol"
)

// Declared sends w once with the dry-run that a policy declares: a query such
// as "dry_run=true", a header such as "X-Dry-Run: true", or both. It sends
// nothing where the request might overrule them.
func Declared(ctx context.Context, do Doer, w Write, query, header string) (Preview, error) {
	declared, err := parseDeclaration(query, header)
	if err != nil {
		return Preview{}, err
	}
	var p page
	if reason := declared.whyNoDryRun(w); reason != "" {
		p.linef("No dry run was sent: %s. Body:", reason)
		p.quote(describeBody(w, maxShownBody))
		return p.preview(""), nil
	}

	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	response, err := declared.send(ctx, do, w)
	if err != nil {
		return Preview{}, err
	}
	defer response.Body.Close()
	declared.show(&p, w, response.StatusCode, response.Body)
	return p.preview(""), nil
}

func (d declaration) send(ctx context.Context, do Doer, w Write) (*http.Response, error) {
	response, err := do(w.dryRunRequest(ctx, d.replaceIn(w.URL.RawQuery), d.replaceAmong(w.Header)))
	if err != nil {
		return nil, fmt.Errorf("send the dry run: %w", err)
	}
	return response, nil
}

func (d declaration) show(p *page, w Write, status int, reply io.Reader) {
	p.linef("A dry run (%s) was answered with %d %s. Body:", d.written, status, http.StatusText(status))
	p.quote(describeBody(w, 40<<10))
	p.linef("Reply:")
	p.quote(describe(reply, "of unknown size", 16<<10))
}

// declaration is a policy's way to ask for a dry run.
type declaration struct {
	written string // as in the policy
	query   url.Values
	header  http.Header
	names   []string // of both, as protocol.FoldName spells them
}

func parseDeclaration(query, header string) (declaration, error) {
	params, err := url.ParseQuery(query)
	d := declaration{written: strings.TrimSpace(query + " " + header), query: params, header: http.Header{}}
	for name := range params {
		d.names = append(d.names, protocol.FoldName(name))
	}
	name, value, hasValue := strings.Cut(header, ":")
	if hasValue {
		d.header.Set(strings.TrimSpace(name), strings.TrimSpace(value))
		d.names = append(d.names, protocol.FoldName(name), protocol.FoldName(strings.TrimPrefix(strings.ToLower(name), "x-")))
	}
	if err != nil || header != "" && !hasValue || len(d.names) == 0 || slices.Contains(d.names, "") {
		return d, errors.New(`the policy's dry run is malformed (declare a query such as "dry_run=true" or a header such as "X-Dry-Run: true")`)
	}
	return d, nil
}

// isNamedBy also matches nested names, such as dry_run[] and options.dry_run.
func (d declaration) isNamedBy(key string) bool {
	parts := strings.FieldsFunc(key, func(r rune) bool { return strings.ContainsRune("[].\x00", r) })
	return slices.ContainsFunc(append(parts, key), func(part string) bool { return slices.Contains(d.names, protocol.FoldName(part)) })
}

var percentEscape = regexp.MustCompile(`%[[:xdigit:]]{2}`)

func (d declaration) isMentionedIn(s string) bool {
	unescaped := percentEscape.ReplaceAllStringFunc(s, func(escape string) string {
		plain, _ := url.PathUnescape(escape) // the pattern has checked it
		return plain
	})
	all := protocol.FoldName(s) + " " + protocol.FoldName(unescaped)
	return slices.ContainsFunc(d.names, func(name string) bool { return strings.Contains(all, name) })
}

// replaceIn returns the query with the declared parameters in place of the task's. They come first, since servers drop those past a limit.
func (d declaration) replaceIn(query string) string {
	theirs := slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool {
		escaped, _, _ := strings.Cut(pair, "=")
		name, err := url.QueryUnescape(escaped)
		return err != nil || d.isNamedBy(name)
	})
	return strings.Trim(d.query.Encode()+"&"+strings.Join(theirs, "&"), "&")
}

func (d declaration) replaceAmong(theirs http.Header) http.Header {
	header := d.header.Clone()
	for name, values := range theirs {
		// Connection can have a proxy drop our header. An idempotency key would be
		// spent, and the real write answered with the dry run's reply.
		bare := protocol.FoldName(name)
		drop := bare == "connection" || bare == "acceptencoding" || strings.HasSuffix(bare, "idempotencykey")
		if !drop && !d.isNamedBy(name) && !d.isNamedBy(strings.TrimPrefix(bare, "x")) {
			header[name] = slices.Clone(values)
		}
	}
	return header
}

// whyNoDryRun says why the server might not take w for a dry run, or returns "".
func (d declaration) whyNoDryRun(w Write) string {
	if _, err := url.ParseQuery(w.URL.RawQuery); err != nil {
		return "the URL's query has two readings"
	}
	if d.isMentionedIn(strings.Join(w.Header.Values("Cookie"), ";")) {
		return "a cookie names the dry-run option"
	}
	body, cut, err := readUpTo(w.body(), maxParsedBody)
	switch {
	case err != nil || cut:
		return "the body is too large to search for the dry-run option"
	case len(body) == 0:
		return ""
	case w.Method == http.MethodDelete && len(d.query) > 0:
		return "some servers ignore the query of a DELETE that has a body"
	}
	mediaType, params, err := mime.ParseMediaType(strings.Join(w.Header.Values("Content-Type"), ","))
	isUTF8 := params["charset"] == "" || strings.EqualFold(params["charset"], "utf-8")
	isJSON := strings.HasSuffix(mediaType, "json") && json.Valid(body)
	switch {
	case err != nil || !isUTF8 || len(w.Header.Values("Content-Encoding")) > 0 || oddBytes(body) > 0,
		!isJSON && (!searchable.MatchString(mediaType) || otherEscape.Match(body)):
		return "the body is in a form that cannot be searched for the dry-run option"
	case isJSON && d.isKeyIn(body), !isJSON && d.isMentionedIn(string(body)):
		return "the body names the dry-run option, and might turn it off"
	}
	return ""
}

var (
	// searchable are the media types, besides JSON, that spell out their keys.
	searchable = regexp.MustCompile(`^text/|(form-urlencoded|form-data|xml|yaml)$`)
	// otherEscape finds the ways in which those can hide a letter.
	otherEscape = regexp.MustCompile(`(?i)\\[ux]|&#|<!entity|!!binary|content-transfer-encoding|=\?[\w-]+\?[bq]\?`)
)

// isKeyIn searches valid JSON for the option as a key, at any depth.
func (d declaration) isKeyIn(body []byte) bool {
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	for {
		token, err := decoder.Token()
		if err != nil {
			return false
		}
		key, isString := token.(string)
		rest := bytes.TrimLeft(body[decoder.InputOffset():], " \t\r\n")
		if isString && bytes.HasPrefix(rest, []byte(":")) && d.isNamedBy(key) {
			return true
		}
	}
}
