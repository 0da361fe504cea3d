package grant

import (
	"regexp"
	"slices"
	"strings"

	"github.com/hutch/hutch/internal/protocol"
)

var smartHTTP = regexp.MustCompile(`/(info/refs\?service=)?git-(upload|receive)-pack$`)

// suggest returns the narrowest line that would allow the request, or nil. It leaves out the
// query, which changes from call to call.
func suggest(c scope, secret string) *Rule {
	for _, rule := range c.candidates() {
		rule.Secret = secret
		l, err := compile(rule)
		if err != nil {
			continue
		}
		withLine := c
		withLine.sites, withLine.near = append(slices.Clip(c.sites), &site{lines: []*line{l}}), append(slices.Clip(c.near), l)
		if f := withLine.find(); f.class != Deny && slices.Contains(f.allowing, l) {
			return &rule
		}
	}
	return nil
}

// candidates lists lines for the request, those that grant least first.
func (c scope) candidates() []Rule {
	literal := func(path string) string { return c.Origin() + strings.ReplaceAll(path, "*", "%2A") }
	url := literal(c.Path)
	read, write := Rule{Read: url}, Rule{Write: c.Method + " " + url}
	if c.Scheme == "tcp" {
		return []Rule{{TCP: c.Authority()}}
	}
	if c.Scheme == MQTT {
		return []Rule{{Write: url}}
	}
	if c.cluster {
		read.API, write.API = apiKubernetes, apiKubernetes
	}
	if c.Upgrade != "" {
		return []Rule{write, {WebSocket: "ws" + strings.TrimPrefix(url, "http")}}
	}
	var rules []Rule
	if endpoint := smartHTTP.FindString(c.URL()); endpoint != "" && c.repository.exact != nil {
		op := c.operation(apiGit)
		repository := literal(op.Repository)
		if strings.HasSuffix(endpoint, "git-upload-pack") {
			rules = append(rules, Rule{Read: repository, API: apiGit})
		}
		rules = append(rules, Rule{Write: repository, API: apiGit, Branches: branchNames(op.Refs)}, Rule{Write: repository, API: apiGit})
	}
	for _, l := range c.near {
		if l.api == "" || l.api == apiGit || l.api == apiKubernetes {
			continue
		}
		if protocol.IsProvider(l.api) {
			return append(rules, c.providerLine(l.api, url))
		}
		call := Rule{Write: url, API: l.api}
		if tool := c.operation(l.api).Tool; tool != "" {
			call.Tools = []string{tool}
		}
		rules = append(rules, Rule{Read: url, API: l.api}, call)
		break
	}
	return append(rules, read, write)
}

func branchNames(refs []string) []string {
	var names []string
	for _, ref := range refs {
		if name := strings.TrimPrefix(ref, "refs/heads/"); !strings.HasPrefix(name, "refs/") {
			ref = name
		}
		names = append(names, ref)
	}
	return names
}
