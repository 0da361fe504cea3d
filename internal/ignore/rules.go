package ignore

import (
	"path/filepath"
	"strings"
)

// Rule is a line that holds for a folder but is written outside it, such as in a .gitignore above it or in the user's own list.
type Rule struct {
	Line       string `json:"line"`
	Below      string `json:"below,omitempty"` // the way from the rule's folder down to that one, with a final slash
	Hutch      bool   `json:"hutch,omitempty"` // it is from a .hutchignore
	IgnoreCase bool   `json:"ignore_case,omitempty"`
}

// OuterRules returns the rules that a copy of the Matcher's folder would lack.
func (m *Matcher) OuterRules() (rules []Rule) {
	top := m.stack[0]
	add := func(patterns []pattern, hutch bool) {
		for _, p := range patterns {
			if filepath.Dir(p.file) != top.path {
				rules = append(rules, Rule{Line: p.line, Below: strings.TrimPrefix(top.path+"/", p.base), Hutch: hutch, IgnoreCase: top.ignoreCase})
			}
		}
	}
	add(top.git, false)
	add(top.hutch, true)
	return rules
}

// NewForCopy is New for a copy of a folder, with the OuterRules of the original. It runs no git, and never ignores what was copied.
func NewForCopy(dir string, outer []Rule, copied func(path string) bool) (*Matcher, error) {
	top := folder{isCopy: true, tracked: copied}
	for _, rule := range outer {
		p, ok := parsePattern(dir, rule.Line, rule.IgnoreCase)
		p.below, top.ignoreCase = rule.Below, rule.IgnoreCase
		switch {
		case ok && rule.Hutch:
			top.hutch = append(top.hutch, p)
		case ok:
			top.git = append(top.git, p)
		}
	}
	top, err := top.enter(dir)
	return &Matcher{stack: []folder{top}}, err
}
