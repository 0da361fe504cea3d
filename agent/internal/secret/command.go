package secret

import (
	"regexp"
	"strings"

	"github.com/hutch/hutch/internal/config"
)

// assignment matches NAME= and the shell word after it, with its quotes. A quote that is not closed runs to the end.
var assignment = regexp.MustCompile(`(\b[A-Za-z_]\w*\+?=)((?:'[^']*'?|"(?:[^"\\]|\\.)*"?|\$\([^)]*\)?|` + "`[^`]*`?" + `|\\.|[^\s;&|<>()])+)`)

// wholeAssignment matches an argument that is one, whatever spaces its value has.
var wholeAssignment = regexp.MustCompile(`(?s)^(-{0,2}[A-Za-z_][\w.-]*=).+`)

// scriptFlag is what a shell's script comes after.
var scriptFlag = regexp.MustCompile(`^-[a-z]*c[a-z]*$`)

// BlankCommand returns a person's command as the audit log may keep it: with no known secret, and no value that is assigned to a name.
func (s *Store) BlankCommand(cfg *config.Config, args []string) string {
	return blankAssignments(args, s.Blanker(cfg).String)
}

func blankAssignments(args []string, blankSecrets func(string) string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		pattern := assignment
		if isScript := i > 0 && scriptFlag.MatchString(args[i-1]); !isScript && wholeAssignment.MatchString(arg) {
			pattern = wholeAssignment
		}
		words[i] = pattern.ReplaceAllString(blankSecrets(arg), "${1}***")
	}
	return strings.Join(words, " ")
}
