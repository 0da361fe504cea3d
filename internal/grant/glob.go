package grant

import (
	"strings"
)

// In a compiled pattern NUL stands for *. No path holds one, so %2A stays a literal star.
const (
	star     = "\x00"
	starStar = star + star
)

func markStars(pattern string) string { return strings.ReplaceAll(pattern, "*", star) }

// matchText matches a compiled pattern in which each star is any run of bytes.
func matchText(pattern, s string) bool {
	prefix, pattern, more := strings.Cut(pattern, star)
	s, ok := strings.CutPrefix(s, prefix)
	if !ok || !more {
		return ok && s == ""
	}
	for ok {
		var part string
		if part, pattern, more = strings.Cut(pattern, star); !more {
			return strings.HasSuffix(s, part)
		}
		_, s, ok = strings.Cut(s, part)
	}
	return false
}

// matchSegments matches segment by segment: * is one that is not empty, and ** any number.
func matchSegments(pattern, path []string) bool {
	p, s, retryP, retryS := 0, 0, -1, 0
	for s < len(path) {
		switch {
		case p < len(pattern) && pattern[p] == starStar:
			p++
			retryP, retryS = p, s
		case p < len(pattern) && (path[s] != "" || pattern[p] == "") && matchText(pattern[p], path[s]):
			p, s = p+1, s+1
		case retryP >= 0:
			retryS++
			p, s = retryP, retryS
		default:
			return false
		}
	}
	for p < len(pattern) && pattern[p] == starStar {
		p++
	}
	return p == len(pattern)
}

func matchGlob(glob, tool string) bool { return matchText(markStars(glob), tool) }

func matchRef(glob, ref string) bool {
	if !strings.HasPrefix(glob, "refs/") {
		glob = "refs/heads/" + glob
	}
	return matchSegments(strings.Split(markStars(glob), "/"), strings.Split(ref, "/"))
}
