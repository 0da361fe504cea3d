package ignore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"syscall"

	"github.com/hutch/hutch/internal/text"
)

// pattern is one line of an ignore file.
type pattern struct {
	base     string // the folder that it is relative to, with a final slash
	below    string // in a copy of a folder: the way from the pattern's own folder to base
	file     string
	line     string
	glob     string
	negated  bool
	dirOnly  bool
	anchored bool // it is matched against the path from base, and not against the last name
	regexp   *regexp.Regexp
}

// parsePattern returns false for a blank line, a comment, and a malformed pattern, which git lets match nothing.
func parsePattern(base, line string, ignoreCase bool) (pattern, bool) {
	p := pattern{base: strings.TrimSuffix(base, "/") + "/", line: line}
	if strings.HasPrefix(line, "#") {
		return p, false
	}
	line, p.negated = strings.CutPrefix(trimSpaces(line), "!")
	line, p.dirOnly = strings.CutSuffix(line, "/")
	p.anchored = strings.Contains(line, "/")
	p.glob = strings.TrimPrefix(line, "/")
	expression, ok := translate(p.glob)
	if !ok || p.glob == "" {
		return p, false
	}
	if ignoreCase {
		expression = "(?i)" + expression
	}
	compiled, err := regexp.Compile("(?s)^" + expression + "$")
	p.regexp = compiled
	return p, err == nil
}

// trimSpaces removes those at the end, unless a backslash keeps one.
func trimSpaces(line string) string {
	trimmed := strings.TrimRight(line, " ")
	backslashes := len(trimmed) - len(strings.TrimRight(trimmed, `\`))
	if backslashes%2 == 1 && trimmed != line {
		return trimmed + " "
	}
	return trimmed
}

func (p pattern) matches(path string, isDir bool) bool {
	relative, below := strings.CutPrefix(path, p.base)
	if !below || p.dirOnly && !isDir {
		return false
	}
	if p.anchored {
		relative = p.below + relative
	} else {
		relative = relative[strings.LastIndexByte(relative, '/')+1:]
	}
	return p.regexp.MatchString(bytesAsRunes(relative))
}

// emptiesFolder reports whether the pattern names all that is in a folder, as "dist/*" does.
func (p pattern) emptiesFolder(dir string) bool {
	const unusualName = "\x01"
	wholesale := strings.HasSuffix(p.glob, "/*") || strings.HasSuffix(p.glob, "/**")
	return wholesale && p.matches(dir+"/"+unusualName, false)
}

// bytesAsRunes lets a regular expression match byte by byte, as git does.
func bytesAsRunes(s string) string {
	var runes strings.Builder
	for i := range len(s) {
		runes.WriteRune(rune(s[i]))
	}
	return runes.String()
}

func literal(c byte) string { return fmt.Sprintf(`\x%02x`, c) }

// translate turns a glob into a regular expression, whose time stays linear whatever the glob.
func translate(glob string) (string, bool) {
	var out strings.Builder
	for rest := glob; rest != ""; {
		atStart := len(rest) == len(glob) || glob[len(glob)-len(rest)-1] == '/'
		afterStars := strings.TrimLeft(rest, "*")
		crossesFolders := atStart && len(rest)-len(afterStars) >= 2
		var piece string
		switch {
		case crossesFolders && afterStars == "":
			piece, rest = ".*", ""
		case crossesFolders && afterStars[0] == '/':
			piece, rest = "(?:.*/)?", afterStars[1:]
		case rest[0] == '*':
			piece, rest = "[^/]*", afterStars
		case rest[0] == '?':
			piece, rest = "[^/]", rest[1:]
		case rest[0] == '[':
			piece, rest = translateClass(rest[1:])
		case rest == `\`:
		case rest[0] == '\\':
			piece, rest = literal(rest[1]), rest[2:]
		default:
			piece, rest = literal(rest[0]), rest[1:]
		}
		if piece == "" {
			return "", false
		}
		out.WriteString(piece)
	}
	return out.String(), true
}

var namedClass = regexp.MustCompile(`^\[:[^\]]*:\]`)

// translateClass takes what follows a "[". It returns "" for a class that is malformed or matches nothing.
func translateClass(glob string) (class, rest string) {
	negated := strings.HasPrefix(glob, "!") || strings.HasPrefix(glob, "^")
	if negated {
		glob = glob[1:]
	}
	var members [256]bool
	for first := true; first || !strings.HasPrefix(glob, "]"); first = false {
		var ok bool
		glob, ok = addMember(&members, glob)
		if !ok {
			return "", ""
		}
	}
	for c, member := range members {
		if member != negated && c != '/' {
			class += literal(byte(c))
		}
	}
	if class == "" {
		return "", ""
	}
	return "[" + class + "]", glob[1:]
}

// addMember takes one character, range or named class from the start of glob.
func addMember(members *[256]bool, glob string) (rest string, ok bool) {
	if name := namedClass.FindString(glob); name != "" {
		named, err := regexp.Compile("[" + name + "]")
		if err != nil {
			return "", false
		}
		for c := range rune(128) {
			members[c] = members[c] || named.MatchString(string(c))
		}
		return glob[len(name):], true
	}
	low, rest, ok := cutCharacter(glob)
	members[low] = true
	if !strings.HasPrefix(rest, "-") || strings.HasPrefix(rest, "-]") {
		return rest, ok
	}
	high, rest, ok := cutCharacter(rest[1:])
	for c := int(low); c <= int(high); c++ {
		members[c] = true
	}
	return rest, ok
}

func cutCharacter(glob string) (c byte, rest string, ok bool) {
	glob = strings.TrimPrefix(glob, `\`)
	if glob == "" {
		return 0, "", false
	}
	return glob[0], glob[1:], true
}

const maxFile = 4 << 20

// readPatterns returns the patterns of an ignore file, if it exists. An unreadable one is an error, since it may be what keeps a secret out.
func readPatterns(file, base string, ignoreCase bool) ([]pattern, error) {
	info, err := os.Stat(file)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return nil, nil
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, nil
	case info.Size() > maxFile:
		return nil, fmt.Errorf("read %s: it is larger than %d MiB", file, maxFile>>20)
	}
	content, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	var patterns []pattern
	for line := range strings.FieldsFuncSeq(text.Decode(content), func(r rune) bool { return r == '\n' || r == '\r' }) {
		if p, ok := parsePattern(base, line, ignoreCase); ok {
			p.file = file
			patterns = append(patterns, p)
		}
	}
	return patterns, nil
}
