package grant

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hutch/hutch/internal/protocol"
)

const formReason = "its form may hold a _method field, which overrides the method (a form must be plain and at most 1MiB to be inspected)"

// finding is one set's classification of a request. Judge combines the task's and the policy's into a Verdict.
type finding struct {
	class      Class
	decider    *line  // nil if no line matched
	reason     string // why it is denied, where the lines alone do not say
	malformed  bool
	allowing   []*line // in the set's order
	writeLines []*line // the lines that make it a write, whether or not they allow it
	discovery  bool
	api        string
	opaque     bool
	rates      []Rate
	budgets    []Budget
	call       *protocol.ModelCall
}

// scope is a request, with the lines of one set that may apply to it.
type scope struct {
	*subject
	sites []*site // on its host
	near  []*line // those whose URL matches under some reading
	// originAPI is set if a line says that its origin is a Kubernetes API server, or one of AWS.
	originAPI string
	spending  []*line // those whose models or tokens bind it
}

func (s *Set) scope(r *subject) scope {
	c := scope{subject: r, sites: s.sitesFor(r.Host)}
	gitHost := false
	for _, site := range c.sites {
		gitHost, c.near = gitHost || site.git, site.appendCandidates(c.near, r)
		for _, l := range site.claiming {
			if c.originAPI != apiKubernetes && l.onOrigin(r.Request) {
				c.originAPI = l.api
			}
		}
		for _, l := range site.spending {
			if r.IsHTTP() && l.mayShareOrigin(r.Request) {
				c.spending = append(c.spending, l)
			}
		}
	}
	c.near = slices.DeleteFunc(inOrder(c.near), func(l *line) bool { return !l.mayMatch(r, gitHost) })
	return c
}

func (c scope) apiOf(l *line) string { return cmp.Or(l.api, c.originAPI) }

func (c scope) isCluster() bool { return c.originAPI == apiKubernetes }

func (c scope) find() finding {
	if refusal, refused := c.refusal(); refused {
		return refusal
	}
	f := finding{class: Deny, api: c.originAPI}
	mustName := ""
	if c.isCluster() {
		mustName = c.operation(apiKubernetes).MustName
	}
	// A read line that names a tool or an action outranks a write line that names none.
	readByName := slices.ContainsFunc(c.near, func(l *line) bool {
		return l.kind == kindRead && (l.api == apiMCP || l.rule.Actions != nil) && l.allows(c.subject, l.api) == Read
	})
	for _, l := range c.near {
		api := c.apiOf(l)
		class := l.allows(c.subject, api)
		if class != Deny && mustName != "" && !l.path.names(mustName) {
			class, f.reason = Deny, fmt.Sprintf("the path must be granted by a line that spells out %q", mustName)
		}
		if class != Deny {
			f.allowing = append(f.allowing, l)
		}
		overruled := readByName && (api == apiMCP || api == AWS) && l.rule.Tools == nil && l.rule.Actions == nil
		if !overruled && (class == Write || l.kind != kindDeny && l.restricts(c.subject, api)) {
			f.writeLines = append(f.writeLines, l)
		}
		if l.rate.Count > 0 && (class != Deny || slices.Contains(f.writeLines, l) || l.kind == kindRead && l.restrictsMethod(c.Method, safeMethods)) {
			f.rates = append(f.rates, l.rate)
		}
	}
	if c.isCluster() && c.Upgrade == "" && c.operation(apiKubernetes).Discovery {
		f.discovery = true
		for _, l := range linesOf(c.sites) {
			if l.kind != kindDeny && l.onOrigin(c.Request) {
				f.allowing = append(f.allowing, l)
			}
		}
	}
	if reason := c.refuseProviderTools(f.allowing); reason != "" {
		return finding{class: Deny, reason: reason}
	}
	c.conclude(&f)
	if f.class == Deny {
		return f
	}
	if reason := c.limitSpending(&f); reason != "" {
		return finding{class: Deny, reason: reason}
	}
	return f
}

// refusal finds a deny line, or else an API that cannot tell what the request does.
func (c scope) refusal() (finding, bool) {
	for _, l := range c.near {
		if l.kind == kindDeny && l.restricts(c.subject, l.api) {
			f := finding{class: Deny, decider: l}
			if c.overrides && !l.restrictsMethod(c.Method, nil) {
				f.reason = formReason
			}
			return f, true
		}
	}
	relevant := c.near
	if c.originAPI != "" && c.operation(c.originAPI).Problem != "" {
		for _, site := range c.sites {
			relevant = inOrder(slices.Concat(relevant, site.claiming))
		}
	}
	for _, l := range relevant {
		if l.api != "" && c.Scheme != "tcp" && c.operation(l.api).Problem != "" {
			return finding{class: Deny, decider: l, malformed: true, reason: c.operation(l.api).Problem}, true
		}
	}
	return finding{}, false
}

// conclude sets the class: a write outranks a read, and its most demanding line decides.
func (c scope) conclude(f *finding) {
	if len(f.allowing) == 0 {
		if f.reason == "" {
			f.reason = c.nearMiss()
		}
		return
	}
	f.class, f.decider, f.reason = Read, f.allowing[0], ""
	if len(f.writeLines) > 0 {
		f.class = Write
		f.decider = slices.MaxFunc(f.writeLines, func(a, b *line) int { return a.approvers(1) - b.approvers(1) })
	}
	for _, l := range f.allowing {
		if f.api == "" {
			f.api = l.api
		}
	}
	f.opaque = c.Scheme == "tcp" || c.Upgrade != "" || f.api != "" && c.operation(f.api).Opaque
}

// nearMiss explains a refusal where a line looks as if it should have allowed the request.
func (c scope) nearMiss() string {
	for _, l := range c.near {
		switch {
		case l.kind == kindDeny:
		case !l.avoidsSystemTopics(c.subject):
			return "no wildcard covers a topic that starts with $"
		case c.Scheme == Postgres && l.matches(c.subject):
			return "the statement writes, and the line allows only queries"
		case !c.IsHTTP() && c.Scheme != "tcp":
			return fmt.Sprintf("it differs from %q in letter case", l.rule)
		case l.onOrigin(c.Request) && !l.matches(c.subject) && l.api != apiGit:
			return fmt.Sprintf("it matches %q only as some servers read it (mind letter case, slashes, escapes and repeated parameters)", l.rule)
		case !l.matches(c.subject):
		case c.Upgrade != "":
			return "an upgrade cannot be inspected, so it needs a line of its own"
		case c.overrides && l.kind == kindRead && l.allowsMethod(c.Method, safeMethods):
			return formReason
		case c.originAPI == AWS && c.operation(AWS).Sensitive:
			return c.operation(AWS).Action + " hands out a credential or a secret, so a line must name it under actions"
		case l.rule.Branches != nil:
			return fmt.Sprintf("%q allows only pushes to the branches %q", l.rule, l.rule.Branches)
		case l.api == apiMCP && c.operation(apiMCP).Tool != "":
			return fmt.Sprintf("no line names the tool %q", c.operation(apiMCP).Tool)
		}
	}
	return ""
}

func (l *line) approvers(unset int) int {
	if l.rule.Approvers == nil {
		return unset
	}
	return *l.rule.Approvers
}

// approvers is the highest count among the lines that make the request a write.
func (f finding) approvers(unset int) int {
	highest := 0
	for _, l := range f.writeLines {
		highest = max(highest, l.approvers(unset))
	}
	return highest
}

// grantsWrite reports whether a line allows the request as a write, and does not merely hold it back.
func (f finding) grantsWrite() bool {
	return slices.ContainsFunc(f.writeLines, func(l *line) bool { return slices.Contains(f.allowing, l) })
}

// secrets lists the different secrets of the allowing lines.
func (f finding) secrets() []string {
	var names []string
	for _, l := range f.allowing {
		if l.rule.Secret != "" && !slices.Contains(names, l.rule.Secret) {
			names = append(names, l.rule.Secret)
		}
	}
	return names
}

// dryRun is nil unless the allowing lines that declare one agree.
func (f finding) dryRun() *DryRun {
	var found *DryRun
	for _, l := range f.allowing {
		if declared := l.rule.DryRun; declared != nil {
			if found != nil && *found != *declared {
				return nil
			}
			found = declared
		}
	}
	return found
}
