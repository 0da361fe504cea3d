package grant

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/schema"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/yamlfile"
)

const (
	// AutoBodyLimit is how much of a body the bounds are checked on.
	AutoBodyLimit = schema.MaxBody
	// maxAutoCount bounds a limit, since the time of each write is stored for its period.
	maxAutoCount = 1000
)

// Auto has the bounds within which a policy's line approves writes without asking.
type Auto struct {
	Body    []string        `json:"body,omitempty"` // each one that may be sent, byte for byte
	Schema  json.RawMessage `json:"schema,omitempty" yamlfile:"nonzero"`
	Limit   string          `json:"limit,omitempty" yamlfile:"nonzero"` // such as "4/d"
	Headers []string        `json:"headers,omitempty"`                  // that may be sent besides the usual ones
}

// Limit lets at most Count writes go unasked in any period of the length Per.
type Limit struct {
	Key   string        `json:"key"` // names the line, whatever its bounds are
	Count int           `json:"count"`
	Per   time.Duration `json:"per"`
	Words string        `json:"words"` // the limit and its line, for people
}

// bounds are a line's Auto, parsed.
type bounds struct {
	*Auto
	schema *schema.Schema
	limit  Limit // Compile sets its Key
}

var errAutoInTask = errors.New("auto sends without asking, so only the node may say it " +
	"(remove it here, and put the line with auto under policy or preapproved in hutch.yaml)")

// check refuses bounds that say nothing, or contradict the line.
func (a *Auto) check(r Rule) error {
	switch {
	case a == nil:
		return nil
	case r.WaivesApproval():
		return errors.New("approvers: 0 sends every write, so auto would bound nothing (remove approvers: 0)")
	case a.Body != nil && len(a.Body) == 0, len(a.Body) > maxGlobs:
		return yamlfile.At(fmt.Errorf("body lists 1 to %d payloads, as in [OPEN, CLOSE]", maxGlobs), "body")
	case a.Body == nil && a.Schema == nil && a.Limit == "":
		return errors.New("auto needs body, schema or limit (to send every write without asking, say approvers: 0)")
	case a.Body != nil && a.Schema != nil:
		return yamlfile.At(errors.New("auto takes one of body and schema (remove the other)"), "schema")
	}
	for i, body := range a.Body {
		if len(body) > AutoBodyLimit {
			return yamlfile.At(fmt.Errorf("a body is at most %dKiB", AutoBodyLimit>>10), "body", i)
		}
	}
	for i, name := range a.Headers {
		if err := CheckHeaderName(name); err != nil {
			return yamlfile.At(err, "headers", i)
		}
	}
	return nil
}

func compileBounds(r Rule) (b *bounds, err error) {
	b = &bounds{Auto: r.Auto}
	if b.Schema != nil {
		if b.schema, err = schema.Compile(b.Schema); err != nil {
			return nil, yamlfile.At(err, "schema")
		}
	}
	if b.Limit != "" {
		rate, err := parseRate(b.Limit)
		if err != nil || rate.Count > maxAutoCount {
			return nil, yamlfile.At(fmt.Errorf("%q is not a limit (write a count of 1 to %d and a period, such as 4/d)", clip(b.Limit), maxAutoCount), "limit")
		}
		if strings.HasSuffix(strings.TrimSpace(b.Limit), "M") {
			return nil, yamlfile.At(fmt.Errorf("the M of %q could be minutes or months (write m, or days as in 4/30d)", clip(b.Limit)), "limit")
		}
		b.limit = Limit{Count: rate.Count, Per: rate.Per, Words: fmt.Sprintf("the limit of %s on %q", strings.TrimSpace(b.Limit), clip(r.String()))}
	}
	return b, nil
}

// missesBounds says which of the line's bounds a write is outside, apart from its limit. A body of more than AutoBodyLimit may be cut after that.
func (l *line) missesBounds(r *Request, body []byte) error {
	if r.Scheme != MQTT {
		if err := l.query.namesAll(splitQuery(r.Query, "")); err != nil {
			return err
		}
		if err := l.bounds.checkHeaders(r, body); err != nil {
			return err
		}
	}
	if listed := l.bounds.Body; listed != nil && !slices.Contains(listed, string(body)) {
		return fmt.Errorf("the body is not one of %s", text.Clip(fmt.Sprintf("%q", listed), 200))
	}
	if l.bounds.schema != nil {
		if err := l.bounds.schema.Check(body); err != nil {
			return fmt.Errorf("the body %w", err)
		}
	}
	return nil
}

// namesAll refuses a parameter that the pattern lacks, or has less often, however a server splits the query.
func (q queryPattern) namesAll(query readQuery) error {
	for i, parameters := range query {
		left := map[string]int{}
		for _, named := range q[i] {
			left[named.name]++
		}
		for _, got := range parameters {
			count, named := left[got.name]
			if !named {
				return fmt.Errorf("the query has %.40q, which the line does not name", got.name)
			}
			if count == 0 {
				return fmt.Errorf("the query repeats %.40q", got.name)
			}
			left[got.name]--
		}
	}
	return nil
}

// usualHeaders are those that clients add by themselves, and that do not say what a write does.
var usualHeaders = []string{
	"Accept", "Accept-Charset", "Accept-Encoding", "Accept-Language", "Authorization", "Cache-Control", "Content-Type", "Idempotency-Key",
	"Kubectl-Command", "Mcp-Protocol-Version", "Mcp-Session-Id", "Pragma", "Sec-Fetch-Mode", "User-Agent", "X-Api-Key", "X-Request-Id",
}

// checkHeaders refuses the headers with which a server would do more than the body says, or read it otherwise.
func (b *bounds) checkHeaders(r *Request, body []byte) error {
	if encoding := r.header("Content-Encoding"); encoding != "" && encoding != "identity" {
		return errors.New("the body has a Content-Encoding")
	}
	var others []string
	for name := range r.Header {
		listed := slices.ContainsFunc(b.Headers, func(allowed string) bool { return strings.EqualFold(allowed, name) })
		ours := name == "Prefer" && r.header(name) == "respond-async" // which the gate takes out
		if !listed && !ours && name != "Content-Encoding" && !slices.Contains(usualHeaders, name) {
			others = append(others, name)
		}
	}
	if len(others) > 0 {
		return fmt.Errorf("it has the header %.40q, which is not under headers", slices.Min(others))
	}
	form := Request{Method: r.Method, Header: r.Header, Body: body, BodyCut: len(body) > AutoBodyLimit}
	if b.Body == nil && b.schema == nil {
		if form.formMayOverride() {
			return errors.New("the body is a form that may override the method")
		}
		return nil
	}
	return checkContentType(r.header("Content-Type"), b.schema != nil)
}

func checkContentType(contentType string, mustBeJSON bool) error {
	mediaType, parameters, _ := strings.Cut(contentType, ";")
	mediaType = strings.TrimSpace(mediaType)
	subtype, isApplication := strings.CutPrefix(mediaType, "application/")
	isJSON := isApplication && isToken(subtype) && (subtype == "json" || strings.HasSuffix(subtype, "+json"))
	// Some servers look for these words anywhere in the header.
	isForm := strings.Contains(mediaType, "form") || strings.Contains(mediaType, "multipart")
	switch {
	case mustBeJSON && (!isJSON || isForm):
		return errors.New("its Content-Type is not application/json")
	case !slices.Contains([]string{"", "charset=utf-8", `charset="utf-8"`}, strings.TrimSpace(parameters)):
		return errors.New("its Content-Type has a parameter other than charset=utf-8")
	}
	return nil
}
