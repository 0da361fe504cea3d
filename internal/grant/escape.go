package grant

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	// maxDecodings is how many layers of escapes a path may have.
	maxDecodings = 4
	maxSegments  = 256
)

// canonicalPath decodes the escapes of unreserved characters, escapes what may not stand raw,
// leaves every other escape as it is, and shortens a plain "/./" to "/".
func canonicalPath(raw string) (string, error) {
	var out strings.Builder
	for i := 0; i < len(raw); i++ {
		c := raw[i]
		decoded, isEscape := escapeAt(raw[i:])
		switch {
		case strings.HasPrefix(raw[i:], "/./"): // apt asks a flat repository for /./Packages
			i++
		case isEscape && isUnreserved(decoded):
			out.WriteByte(decoded)
			i += 2
		case isEscape || isUnreserved(c) || strings.IndexByte("/!$&'()*+,;=:@[]", c) >= 0:
			out.WriteByte(c)
		case c == '%':
			return "", errors.New("the path has a % that starts no escape (write it as %25)")
		default:
			fmt.Fprintf(&out, "%%%02X", c)
		}
	}
	if out.Len() == 0 {
		return "/", nil
	}
	return out.String(), checkPath(out.String())
}

// checkPath refuses a path that leads elsewhere under some server's reading.
func checkPath(path string) error {
	decoded := decodeFully(path)
	switch {
	case strings.HasPrefix(path, "//"):
		return errors.New("the path starts with //, which can be read as a host (remove one slash)")
	case decodeFully(decoded) != decoded:
		return errors.New("the path is escaped too many times over (escape it once)")
	case strings.Contains(decoded, "\x00"):
		return errors.New("the path holds a NUL (remove it)")
	case hasOverlong(decoded):
		return errors.New("the path holds overlong UTF-8, which can hide a dot segment (use the shortest form)")
	}
	segments := strings.Split(strings.ReplaceAll(decoded, `\`, "/"), "/")
	if len(segments) > maxSegments+1 {
		return fmt.Errorf("the path has more than %d segments (shorten it)", maxSegments)
	}
	for _, segment := range segments {
		if name := strings.TrimFunc(cutAt(segment, ";?#"), isBlank); name == "." || name == ".." {
			return errors.New("the path has a dot segment, which servers resolve in different ways (write the path that is meant)")
		}
	}
	return nil
}

func hasOverlong(s string) bool {
	for i := 0; i+1 < len(s); i++ {
		lead, next := s[i], s[i+1]
		if lead == 0xc0 || lead == 0xc1 || next >= 0x80 && (lead == 0xe0 && next < 0xa0 || lead >= 0xf0 && next == 0x80) || lead == 0xf0 && next&0xf0 == 0x80 {
			return true
		}
	}
	return false
}

// escapeQuery escapes the bytes that cannot stand in a request line, and nothing else.
func escapeQuery(raw string) string {
	var out strings.Builder
	for _, c := range []byte(raw) {
		if c <= ' ' || c > '~' || c == '#' {
			fmt.Fprintf(&out, "%%%02X", c)
		} else {
			out.WriteByte(c)
		}
	}
	return out.String()
}

// escapeAt decodes the %XX that s starts with, if it does.
func escapeAt(s string) (byte, bool) {
	if len(s) < 3 || s[0] != '%' {
		return 0, false
	}
	c, err := strconv.ParseUint(s[1:3], 16, 8)
	return byte(c), err == nil
}

// decodeOnce leaves a stray % as it is, as lenient servers do.
func decodeOnce(s string) string {
	if !strings.Contains(s, "%") {
		return s
	}
	out := make([]byte, 0, len(s))
	for i := 0; i < len(s); i++ {
		c := s[i]
		if decoded, ok := escapeAt(s[i:]); ok {
			c, i = decoded, i+2
		}
		out = append(out, c)
	}
	return string(out)
}

// lookalikes are what Unicode normalisation and IIS's %uXXXX turn into path syntax.
var lookalikes = strings.NewReplacer("\uff0e", ".", "\u2024", ".", "\ufe52", ".", "\u2025", "..", "\uff0f", "/", "\uff3c", `\`, "%u00", "%", "%U00", "%")

func decodeFully(s string) string {
	if !strings.ContainsFunc(s, func(r rune) bool { return r == '%' || r >= utf8.RuneSelf }) {
		return s
	}
	for range maxDecodings {
		s = lookalikes.Replace(decodeOnce(s))
	}
	return s
}

func isUnreserved(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '.' || c == '_' || c == '~'
}

// isBlank leaves out NUL, which is a pattern's star.
func isBlank(r rune) bool { return 0 < r && r <= ' ' }

// cutAt returns s up to the first of the given characters.
func cutAt(s, characters string) string {
	if i := strings.IndexAny(s, characters); i >= 0 {
		return s[:i]
	}
	return s
}

// foldCase goes through upper case first, so that letters such as ſ, which only that makes equal to s, are folded too.
func foldCase(s string) string { return strings.ToLower(strings.ToUpper(s)) }
