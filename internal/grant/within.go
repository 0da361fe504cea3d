package grant

import (
	"fmt"
	"slices"
	"strings"
)

// Within refuses a task's rule that is not valid, or under which the policy plainly lets no
// request through. A rule that passes may still be wider than the policy: Judge has the last word.
func Within(policy *Set, rule Rule) error {
	if err := rule.ValidateForTask(); err != nil || policy == nil || !rule.Allows() {
		return err
	}
	want, err := compile(rule)
	if err != nil {
		return err
	}
	if want.kind.named() && policy.findNamed(want.kind, func(pattern string) bool { return globsOverlap(pattern, want.name) }) != nil {
		return nil
	}
	for _, l := range linesOf(policy.sitesFor(want.host)) {
		if l.kind == kindDeny && l.deniesAllOf(want) {
			return fmt.Errorf("%q is denied by the node's policy (change %q in hutch.yaml)", rule, l.rule)
		}
	}
	covered := false
	for pattern, site := range policy.byHost {
		if !hostsOverlap(pattern, want.host) {
			continue
		}
		for _, l := range site.lines {
			if l.overlaps(want) {
				covered = true
				if rule.Secret == "" || rule.Secret == l.rule.Secret {
					return nil
				}
			}
		}
	}
	if covered {
		return fmt.Errorf("the node's policy does not give the secret %s to %q (add it under policy in hutch.yaml)", rule.Secret, rule)
	}
	return fmt.Errorf("%q is outside the node's policy (add it under policy in hutch.yaml)", rule)
}

func hostsOverlap(a, b string) bool {
	return slices.Contains(hostKeys(a), b) || slices.Contains(hostKeys(b), a)
}

// deniesAllOf reports whether a deny line matches all that want could allow.
func (l *line) deniesAllOf(want *line) bool {
	if !l.mayShareOrigin(&Request{Scheme: want.scheme, Port: want.port}) {
		return false
	}
	if want.kind == kindTCP {
		return true
	}
	denied, wanted := l.path[0].loose, want.path[0].loose
	if slices.Contains(wanted, starStar) && !slices.Contains(denied, starStar) {
		return false
	}
	return l.methods == nil && l.query[0] == nil && !l.isSelective() && matchSegments(denied, wanted)
}

// overlaps reports whether some request could be allowed by both lines.
func (l *line) overlaps(want *line) bool {
	if l.kind == kindDeny || l.scheme != want.scheme || l.port != want.port && l.port != anyPort && want.port != anyPort {
		return false
	}
	switch {
	case l.kind == kindTCP:
		return true
	case l.kind == kindWebSocket || want.kind == kindWebSocket:
		if l.kind != want.kind && l.api != apiKubernetes && want.api != apiKubernetes {
			return false
		}
	case l.api != "" || want.api != "" || l.scheme == Postgres:
		if l.kind == kindRead && want.kind == kindWrite && l.methods == nil && l.rule.Tools == nil && l.rule.Actions == nil && want.methods == nil {
			return false
		}
	case !slices.ContainsFunc(l.allMethods(), func(method string) bool { return slices.Contains(want.allMethods(), method) }):
		return false
	}
	return pathsOverlap(l.path[0].exact, want.path[0].exact, l.api == apiGit || want.api == apiGit)
}

func (l *line) allMethods() []string {
	switch {
	case l.methods != nil:
		return l.methods
	case l.kind == kindRead:
		return safeMethods
	}
	return writeMethods
}

// pathsOverlap compares two patterns up to the first **. A repository also stands for what is below it.
func pathsOverlap(a, b []string, repository bool) bool {
	for ; len(a) > 0 && len(b) > 0; a, b = a[1:], b[1:] {
		x, y := a[0], b[0]
		if repository {
			x, y = strings.TrimSuffix(x, ".git"), strings.TrimSuffix(y, ".git")
		}
		if x == starStar || y == starStar {
			return true
		}
		if !matchText(x, y) && !matchText(y, x) && (!strings.Contains(x, star) || !strings.Contains(y, star)) {
			return false
		}
	}
	return repository || matchSegments(a, nil) && matchSegments(b, nil)
}
