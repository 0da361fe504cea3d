// Package protocol tells reads from writes in APIs where the HTTP method does
// not. It is pure, and what it cannot classify is never a read.
package protocol

import (
	"errors"
	"fmt"
	"strings"
)

// Known lists the values that a grant's "api" may have.
var Known = []string{"kubernetes", "git", "graphql", "mcp", "anthropic", "openai", "aws"}

// maxBody is how much of a body is inspected, before and after decompression.
const maxBody = 1 << 20

// Request is an HTTP request in the form that will be sent.
type Request struct {
	Method  string
	Path    string // escaped, free of dot segments
	Query   string // raw
	Upgrade string // the protocol asked for, in lower case
	Header  map[string][]string
	Body    []byte    // the first 1 MiB, where NeedsBody asks for it
	BodyCut bool      // there is more than Body
	Whole   WholeBody // all of a cut body, for a provider's API; nil if it is not at hand
}

// Operation is what a request means to its API.
type Operation struct {
	Write      bool
	Opaque     bool     // an upgrade: approval covers the connection unseen
	Discovery  bool     // a read that any grant on the same origin allows
	MustName   string   // a path segment that the grant must spell out
	Repository string   // git: the repository's escaped path
	Refs       []string // git: the refs that a push changes; empty for any other write
	Tool       string   // mcp: the tool that is called
	Action     string   // aws: SERVICE:ACTION; empty in a REST service such as S3
	Sensitive  bool     // aws: it hands out a credential or a secret, and is also a Write
	Problem    string   // why the request is refused as malformed, and the remedy

	ProviderTools []ProviderTool // anthropic, openai: what the provider is asked to run or to fetch
	Call          *ModelCall     // anthropic, openai: set if it asks a model, or names one
}

// NeedsBody reports whether Classify looks at the body of r.
func NeedsBody(api string, r Request) bool {
	switch api {
	case "git":
		_, endpoint := gitEndpoint(r.Path)
		return r.Method == "POST" && (endpoint == receivePack || endpoint == lfsBatch)
	case "aws":
		scope, signed := ReadAWSScope(r.header("Authorization"))
		return signed && scope.Service != S3
	case "graphql", "mcp":
		return true // even on a GET, since some servers read one there
	}
	return IsProvider(api)
}

// Classify says what r does. An Operation with a Problem is also a Write, so
// that a caller who overlooks the Problem still does not treat it as a read.
func Classify(api string, r Request) Operation {
	op, err := classify(api, r)
	if err == nil && r.Upgrade != "" && !op.Opaque {
		err = fmt.Errorf("an upgrade to %q would hide what follows (use plain requests, or grant the connection on a line without api)", r.Upgrade)
	}
	if err != nil {
		return Operation{Write: true, Problem: api + ": " + err.Error()}
	}
	return op
}

func classify(api string, r Request) (Operation, error) {
	switch api {
	case "kubernetes":
		return classifyKubernetes(r)
	case "git":
		return classifyGit(r)
	case "graphql":
		return classifyGraphQL(r)
	case "mcp":
		return classifyMCP(r)
	case "aws":
		return classifyAWS(r)
	}
	if IsProvider(api) {
		return providers[api].classify(r)
	}
	return Operation{}, errors.New("unknown api (use " + strings.Join(Known, ", ") + ")")
}

func (r Request) hasSafeMethod() bool {
	return r.Method == "GET" || r.Method == "HEAD" || r.Method == "OPTIONS"
}

func (r Request) hasBody() bool { return len(r.Body) > 0 || r.BodyCut }

// header joins all values of a header, so that a repeated one equals no single value.
func (r Request) header(name string) string {
	var all []string
	for key, values := range r.Header {
		if strings.EqualFold(key, name) {
			all = append(all, values...)
		}
	}
	return strings.Join(all, ", ")
}
