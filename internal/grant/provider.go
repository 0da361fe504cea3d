package grant

import (
	"slices"
	"strings"

	"github.com/hutch/hutch/internal/protocol"
)

// WholeBodyLimit is the largest body that is judged where NeedsWholeBody asks for all of it.
const WholeBodyLimit = protocol.MaxWholeBody

// NeedsWholeBody reports whether Judge must see all of a body that is larger than InspectLimit.
func NeedsWholeBody(task, policy *Set, r *Request, ancestors ...*Set) bool {
	s := newSubject(r)
	return slices.ContainsFunc(append([]*Set{task, policy}, ancestors...), func(set *Set) bool {
		return set.scope(s).providerAPI() != ""
	})
}

// allowsProviderCall is allows for a model provider's API. refuseProviderTools then checks that the lines, together, name every tool.
func (l *line) allowsProviderCall(s *subject) Class {
	op := s.operation(l.api)
	switch {
	case s.Upgrade != "":
		return Deny
	case l.kind == kindRead && l.methods != nil:
		// Its methods still bind it: a GET of /chat/completions lists the conversations of everyone who has the key.
		if l.allowsMethod(s.Method, nil) {
			return Read
		}
	case l.kind == kindWrite && (op.Write || slices.ContainsFunc(op.ProviderTools, l.namesProviderTool)):
		if l.allowsMethod(s.Method, nil) {
			return Write
		}
	case !op.Write:
		return Read
	}
	return Deny
}

func (l *line) namesProviderTool(tool protocol.ProviderTool) bool {
	return l.namesTool(tool.Name) || l.namesTool(tool.Spelling)
}

// selectsProviderTool is for a line that restricts, so it ignores letter case.
func (l *line) selectsProviderTool(op protocol.Operation) bool {
	for _, glob := range l.rule.Tools {
		for _, tool := range op.ProviderTools {
			if matchGlob(foldCase(glob), foldCase(tool.Name)) || matchGlob(foldCase(glob), foldCase(tool.Spelling)) {
				return true
			}
		}
	}
	return false
}

// unnamedProviderTools lists the request's tools that none of the lines names.
func (c scope) unnamedProviderTools(api string, lines []*line) (names []string) {
	for _, tool := range c.operation(api).ProviderTools {
		if !slices.ContainsFunc(lines, func(l *line) bool { return l.api == api && l.namesProviderTool(tool) }) {
			names = appendNew(names, tool.Name)
		}
	}
	return names
}

// refuseProviderTools returns a reason if the allowing lines leave a tool unnamed. Any line
// near the request that has a provider's api asks for that, so a wider line without api opens nothing.
func (c scope) refuseProviderTools(allowing []*line) string {
	for _, l := range c.near {
		if l.kind == kindDeny || !protocol.IsProvider(l.api) || c.Scheme == "tcp" {
			continue
		}
		if names := c.unnamedProviderTools(l.api, allowing); len(names) > 0 {
			return "it asks the provider to run or fetch what no line names under tools: " + strings.Join(names, ", ")
		}
	}
	return ""
}

// providerLine is the line that would allow the request if it were added to the existing ones.
func (c scope) providerLine(api, url string) Rule {
	allowing := slices.DeleteFunc(slices.Clone(c.near), func(l *line) bool { return l.allows(c.subject, c.apiOf(l)) == Deny })
	rule := Rule{API: api, Tools: c.unnamedProviderTools(api, allowing)}
	if c.operation(api).Write {
		rule.Write = c.Method + " " + url
	} else {
		rule.Read = c.Method + " " + url
	}
	return rule
}
