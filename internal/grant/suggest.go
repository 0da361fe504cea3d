package grant

import (
	"regexp"
	"slices"
	"strings"

	"github.com/hutch/hutch/internal/protocol"
)

var smartHTTP = regexp.MustCompile(`/(info/refs\?service=)?git-(upload|receive)-pack$`)

var patternCharacters = strings.NewReplacer("*", "%2A", "{", "%7B", "}", "%7D")

// suggest returns the narrowest line that would allow the request, or nil. It leaves out the query, which
// changes from call to call. Nothing tells whether a plain POST changes anything, so orRead is the line for one that does not.
func suggest(c scope, secret string) (line, orRead *Rule) {
	line = c.firstAllowing(secret, c.candidates()...)
	if line != nil && line.API == "" && strings.HasPrefix(line.Write, "POST ") {
		orRead = c.firstAllowing(secret, Rule{Read: line.Write})
	}
	return line, orRead
}

func (c scope) firstAllowing(secret string, rules ...Rule) *Rule {
	for _, rule := range rules {
		if rule.TCP == "" && c.Scheme != MQTT {
			rule.Secret = secret
		}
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

// likelySecret is the one that the policy gives a refused request. Without a policy, it is the one that the task uses elsewhere on the origin.
func likelySecret(own scope, policy *Set, ceiling finding) string {
	neighbours := finding{allowing: slices.DeleteFunc(linesOf(own.sites), func(l *line) bool {
		return !l.onOrigin(own.Request) || own.Scheme == Postgres && !matchText(l.path[0].exact[0], own.User)
	})}
	names := neighbours.secrets()
	if policy != nil && ceiling.class != Deny {
		given := ceiling.secrets()
		if names = slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(given, name) }); len(names) == 0 {
			names = given
		}
	}
	if len(names) != 1 {
		return ""
	}
	return names[0]
}

// candidates lists lines for the request, those that grant least first.
func (c scope) candidates() []Rule {
	literal := func(path string) string { return c.Origin() + patternCharacters.Replace(path) }
	url := literal(c.SentPath())
	read, write := Rule{Read: url}, Rule{Write: c.Method + " " + url}
	if c.Scheme == "tcp" {
		return []Rule{{TCP: c.Authority()}}
	}
	if c.Scheme == MQTT {
		return []Rule{{Write: url}}
	}
	if c.Scheme == Postgres {
		url = strings.ReplaceAll(c.URL(), "*", "%2A")
		return []Rule{{Read: url}, {Write: url}}
	}
	if _, signed := c.AWSScope(); signed || c.originAPI == AWS {
		return c.awsLines(url)
	}
	if c.isCluster() {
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
	if api := c.presetProviderAPI(); api != "" {
		return append(rules, c.providerLine(api, url))
	}
	return append(rules, read, write)
}

// presetProviderAPI is the api of the preset that grants this call to a model, if one does.
// A line without it would let the model ask its provider to reach any host.
func (c scope) presetProviderAPI() string {
	for _, l := range providerPresets().scope(c.subject).near {
		if protocol.IsProvider(l.api) && l.allowsMethod(c.Method, nil) {
			return l.api
		}
	}
	return ""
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
