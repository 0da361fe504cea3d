package grant

import (
	"slices"
	"strings"
)

// site is the lines of one host pattern, indexed so that a verdict looks only at those that may match its path.
type site struct {
	lines    []*line // in the set's order
	paths    pathTree
	git      bool     // some line says so
	claiming []*line  // those whose api holds for their whole origin
	spending []*line  // those with models or tokens
	secrets  []string // without repeats
}

func (s *site) add(l *line) {
	s.lines, s.git = append(s.lines, l), s.git || l.api == apiGit
	if claimsOrigin(l.api) {
		s.claiming = append(s.claiming, l)
	}
	if l.limitsSpending() {
		s.spending = append(s.spending, l)
	}
	if l.rule.Secret != "" {
		s.secrets = appendNew(s.secrets, l.rule.Secret)
	}
	for _, how := range l.path {
		s.paths.add(how.exact, l)
		s.paths.add(how.loose, l)
	}
}

// claimsOrigin reports whether one line with the api gives it to all on the same origin, since a line without it would let a secret be read.
func claimsOrigin(api string) bool { return api == apiKubernetes || api == AWS }

// appendCandidates adds every line that may be near the request, some more than once.
func (s *site) appendCandidates(lines []*line, r *subject) []*line {
	if r.Scheme == "tcp" {
		return append(lines, s.lines...)
	}
	lines = s.paths.appendAlong(lines, r.path)
	for _, repository := range r.repository.possible {
		lines = s.paths.appendAlong(lines, repository)
	}
	return lines
}

// pathTree is a tree of path patterns, as far as each one's first **.
type pathTree struct {
	lines []*line
	next  map[string]*pathTree // every segment that has a star is under star
}

func (b *pathTree) add(pattern []string, l *line) {
	for _, segment := range pattern {
		if segment == starStar {
			break
		}
		if strings.Contains(segment, star) {
			segment = star
		}
		if b.next == nil {
			b.next = map[string]*pathTree{}
		}
		if b.next[segment] == nil {
			b.next[segment] = new(pathTree)
		}
		b = b.next[segment]
	}
	if len(b.lines) == 0 || b.lines[len(b.lines)-1] != l {
		b.lines = append(b.lines, l)
	}
}

func (b *pathTree) appendAlong(lines []*line, path readPath) []*line {
	for i, how := range path {
		if i == 0 || !slices.Equal(how.exact, path[i-1].exact) {
			lines = b.appendPrefixes(lines, how.exact)
			if !slices.Equal(how.loose, how.exact) {
				lines = b.appendPrefixes(lines, how.loose)
			}
		}
	}
	return lines
}

func (b *pathTree) appendPrefixes(lines []*line, path []string) []*line {
	if b == nil {
		return lines
	}
	lines = append(lines, b.lines...)
	if len(path) > 0 {
		lines = b.next[star].appendPrefixes(b.next[path[0]].appendPrefixes(lines, path[1:]), path[1:])
	}
	return lines
}

// sitesFor returns the sites whose host pattern matches.
func (s *Set) sitesFor(host string) (sites []*site) {
	if s == nil {
		return nil
	}
	for _, key := range hostKeys(host) {
		if found := s.byHost[key]; found != nil {
			sites = append(sites, found)
		}
	}
	if isAddress(host) { // no wildcard allows an address, but to deny every host is to deny those too
		sites = append(sites, &s.deniedEverywhere)
	}
	return sites
}

// linesOf returns all the lines of some sites, in the set's order.
func linesOf(sites []*site) (lines []*line) {
	for _, s := range sites {
		lines = append(lines, s.lines...)
	}
	return inOrder(lines)
}

func inOrder(lines []*line) []*line {
	slices.SortFunc(lines, func(a, b *line) int { return a.index - b.index })
	return slices.Compact(lines)
}
