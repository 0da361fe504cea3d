package grant

import (
	"slices"

	"github.com/hutch/hutch/internal/protocol"
)

// subject is a request with its parsed path, query and operations. They are worked out once, for all the sets that judge it.
type subject struct {
	*Request
	path       readPath
	query      readQuery
	repository repository
	overrides  bool // the body may override the method
	operations map[string]protocol.Operation
}

func newSubject(r *Request) *subject {
	if r.Scheme == MQTT {
		return &subject{Request: r, path: readTopic(r.Topic()), query: splitQuery("", "")}
	}
	if r.Scheme == Postgres {
		return &subject{Request: r, path: readDatabase(r.User, r.Database)}
	}
	s := &subject{Request: r, path: read(r.Path), query: splitQuery(r.Query, ""), overrides: r.formMayOverride()}
	s.repository, s.operations = findRepository(r, s.path), map[string]protocol.Operation{}
	return s
}

func (r *Request) forProtocol() protocol.Request {
	return protocol.Request{
		Method: r.Method, Path: r.Path, Query: r.Query, Upgrade: r.Upgrade, Header: r.Header,
		Body: r.Body, BodyCut: r.BodyCut, Whole: r.Whole,
	}
}

// operation says what the request means to an API.
func (s *subject) operation(api string) protocol.Operation {
	op, ok := s.operations[api]
	if ok {
		return op
	}
	r := s.forProtocol()
	op = protocol.Classify(api, r)
	if s.Upgrade != "" && !op.Opaque {
		// An upgrade that the API does not know is left to websocket lines, which on a cluster
		// are still held to its rules.
		op, r.Upgrade = protocol.Operation{Write: true}, ""
		if api == apiKubernetes {
			op = protocol.Classify(api, r)
		}
	}
	s.operations[api] = op
	return op
}

// matches reports whether the line's URL matches under every reading.
func (l *line) matches(s *subject) bool {
	return l.onOrigin(s.Request) && l.query.allows(s.query) && l.avoidsSystemTopics(s) &&
		(l.path.allows(s.path) || l.api == apiGit && slices.ContainsFunc(s.repository.exact, l.path.allows))
}

// mayMatch reports whether the line's URL matches under any reading. A raw connection can carry any
// path. On a git host, a line that restricts a repository also restricts its plain files.
func (l *line) mayMatch(s *subject, gitHost bool) bool {
	if !l.mayShareOrigin(s.Request) {
		return false
	}
	inRepository := (l.api == apiGit || l.kind == kindDeny) && (gitHost || s.repository.exact != nil) &&
		slices.ContainsFunc(s.repository.possible, l.path.mayMatch)
	return s.Scheme == "tcp" || (inRepository || l.path.mayMatch(s.path)) && l.query.mayMatch(s.query)
}

// allowsMethod reports whether the line lists the method, or else whether usual does. A nil usual is all.
func (l *line) allowsMethod(method string, usual []string) bool {
	if l.methods != nil {
		usual = l.methods
	}
	return usual == nil || slices.Contains(usual, method)
}

// restrictsMethod is allowsMethod for a line that restricts. GET then covers HEAD, since servers answer HEAD by running GET.
func (l *line) restrictsMethod(method string, usual []string) bool {
	return l.allowsMethod(method, usual) || method == "HEAD" && l.allowsMethod("GET", usual)
}

// allows returns the class under which the line lets the request through, or Deny.
func (l *line) allows(s *subject, api string) Class {
	switch {
	case l.kind == kindDeny || !l.matches(s):
		return Deny
	case l.kind == kindTCP, l.kind == kindWebSocket && s.Upgrade == "websocket" && s.Method == "GET":
		return Write
	case l.kind == kindWebSocket:
		return Deny
	case s.Scheme == Postgres:
		return l.allowsStatement(s)
	case api == AWS:
		return l.allowsAWSCall(s)
	case protocol.IsProvider(api):
		return l.allowsProviderCall(s)
	case api != "":
		return l.allowsOperation(s, s.operation(api))
	case s.Upgrade != "":
		return Deny
	case l.kind == kindRead && l.allowsMethod(s.Method, safeMethods) && !s.overrides:
		return Read
	case l.kind == kindWrite && l.allowsMethod(s.Method, writeMethods):
		return Write
	}
	return Deny
}

func (l *line) allowsOperation(s *subject, op protocol.Operation) Class {
	switch {
	case s.Upgrade != "" && !op.Opaque:
		return Deny
	case l.kind == kindRead && l.namesTool(op.Tool), !op.Write && op.Tool == "":
		return Read
	case l.kind == kindRead || !l.allowsMethod(s.Method, nil):
		return Deny
	case l.rule.Tools != nil && !l.namesTool(op.Tool), l.rule.Branches != nil && !l.coversRefs(op.Refs):
		return Deny
	}
	return Write
}

func (l *line) namesTool(tool string) bool {
	return tool != "" && slices.ContainsFunc(l.rule.Tools, func(glob string) bool { return matchGlob(glob, tool) })
}

// coversRefs is false for a write that is not a push: nothing says which branch that changes.
func (l *line) coversRefs(refs []string) bool {
	return len(refs) > 0 && !slices.ContainsFunc(refs, func(ref string) bool {
		return !slices.ContainsFunc(l.rule.Branches, func(glob string) bool { return matchRef(glob, ref) })
	})
}

// restricts reports whether a line whose URL is near denies the request, or makes it a write.
func (l *line) restricts(s *subject, api string) bool {
	switch {
	case l.kind == kindRead:
		return false
	case s.Scheme == "tcp":
		return true
	case l.kind == kindWebSocket:
		return s.Upgrade != ""
	case l.kind == kindDeny:
		return (l.restrictsMethod(s.Method, nil) || s.overrides) && l.selects(s)
	case s.Scheme == Postgres:
		return s.Method == MethodTransaction
	case api == "":
		return l.restrictsMethod(s.Method, writeMethods) || s.overrides
	}
	op := s.operation(api)
	if protocol.IsProvider(api) {
		return (op.Write || l.selectsProviderTool(op)) && l.restrictsMethod(s.Method, nil)
	}
	return (op.Write || op.Tool != "") && l.restrictsMethod(s.Method, nil) && l.selects(s)
}

// isSelective reports whether the line is about some tools, branches, actions or models only.
func (l *line) isSelective() bool {
	return l.rule.Tools != nil || l.rule.Branches != nil || l.rule.Actions != nil || l.rule.Models != nil
}

// selects reports whether the line's tools, branches, actions or models, if it has any, may include the request's.
func (l *line) selects(s *subject) bool {
	if !l.isSelective() || s.Upgrade != "" {
		return true
	}
	op := s.operation(l.api)
	if protocol.IsProvider(l.api) {
		return l.selectsProviderTool(op) || l.deniesModel(op)
	}
	if l.api == AWS {
		return l.deniesAction(s)
	}
	for _, glob := range l.rule.Tools {
		if op.Tool != "" && matchGlob(foldCase(glob), foldCase(op.Tool)) {
			return true
		}
	}
	return slices.ContainsFunc(l.rule.Branches, func(glob string) bool {
		return slices.ContainsFunc(op.Refs, func(ref string) bool { return matchRef(foldCase(glob), foldCase(ref)) })
	})
}
