package grant

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	namePattern  = regexp.MustCompile(`^[\w*][\w.*-]{0,127}$`)
	imagePattern = regexp.MustCompile(`^[\w*[][\w.*:/@[\]-]{0,511}$`) // also an OCI reference
)

// named reports whether the line gives something of the node's own, by its name.
func (k kind) named() bool { return k == kindInfer || k == kindSource || k == kindImage }

func checkNamePattern(k kind, pattern string) error {
	form, list := namePattern, "models in hutch.yaml"
	switch k {
	case kindSource:
		list = "sources in hutch.yaml"
	case kindImage:
		form, list = imagePattern, "hutch image ls"
	}
	if form.MatchString(pattern) {
		return nil
	}
	return fmt.Errorf("%q is not a name (give one from %s, or a pattern with *, and one line for each)", clip(pattern), list)
}

// findNamed returns the first line of the kind whose pattern fits, or nil.
func (s *Set) findNamed(k kind, fits func(pattern string) bool) *line {
	if s == nil {
		return nil
	}
	at := slices.IndexFunc(s.named, func(l *line) bool { return l.kind == k && fits(l.name) })
	if at < 0 {
		return nil
	}
	return s.named[at]
}

// JudgeNamed is Judge for what an infer, source or image line names. What is allowed is a Read.
func JudgeNamed(task, policy *Set, want Rule, ancestors ...*Set) Verdict {
	k, name, count := want.head()
	if count != 1 || !k.named() {
		return Verdict{Class: Deny, Malformed: true, Reason: "it names no model, source or image"}
	}
	if err := checkNamePattern(k, name); err != nil {
		return Verdict{Class: Deny, Malformed: true, Reason: err.Error()}
	}
	fits := func(pattern string) bool { return matchGlob(pattern, name) }
	own, line := task.findNamed(k, fits), &Rule{Infer: want.Infer, Source: want.Source, Image: want.Image}
	outside := policy != nil && policy.findNamed(k, fits) == nil
	switch {
	case slices.ContainsFunc(ancestors, func(s *Set) bool { return s.findNamed(k, fits) == nil }):
		return Verdict{Class: Deny, Reason: "not allowed by " + ancestorSide}
	case own == nil && outside:
		return Verdict{Class: Deny, Reason: "not allowed by " + taskSide + norPolicy, Suggest: line}
	case own == nil:
		return Verdict{Class: Deny, Reason: "not allowed by " + taskSide, Suggest: line}
	case outside:
		return Verdict{Class: Deny, Reason: "not allowed by " + policySide, Suggest: line, ByPolicy: true}
	}
	return Verdict{Class: Read, Rule: own.rule.String(), Reason: "allowed by " + taskSide}
}

// globsOverlap reports whether some text fits both patterns.
func globsOverlap(a, b string) bool {
	aStart, _, aStars := strings.Cut(a, "*")
	bStart, _, bStars := strings.Cut(b, "*")
	if !aStars || !bStars {
		return matchGlob(a, b) || matchGlob(b, a)
	}
	aEnd, bEnd := a[strings.LastIndexByte(a, '*')+1:], b[strings.LastIndexByte(b, '*')+1:]
	return (strings.HasPrefix(aStart, bStart) || strings.HasPrefix(bStart, aStart)) && (strings.HasSuffix(aEnd, bEnd) || strings.HasSuffix(bEnd, aEnd))
}
