package pgwire

import (
	"iter"
	"regexp"
	"strings"
)

// These find where statements end and which words they have, so that a session can be kept for a client.
// Nothing is allowed on their word: the server refuses a text that holds two statements, and decides what writes.

// token is a word in lower case, a quoted name with its quotes, ' for any string, or one other character.
type token struct {
	text       string
	start, end int
}

func tokens(sql string) iter.Seq[token] {
	return func(yield func(token) bool) {
		for at := 0; at < len(sql); {
			size, text := nextToken(sql[at:])
			if text != "" && !yield(token{text, at, at + size}) {
				return
			}
			at += size
		}
	}
}

var dollarQuote = regexp.MustCompile(`^\$([A-Za-z_\x{80}-\x{10FFFF}][\w\x{80}-\x{10FFFF}]*)?\$`)

// nextToken gives no text for white space or a comment. What is not closed runs to the end.
func nextToken(sql string) (size int, text string) {
	switch c := sql[0]; {
	case c <= ' ':
		return 1, ""
	case strings.HasPrefix(sql, "--"):
		if end := strings.IndexAny(sql, "\r\n"); end >= 0 {
			return end, ""
		}
		return len(sql), ""
	case strings.HasPrefix(sql, "/*"):
		return commentSize(sql), ""
	case c == '\'':
		return quotedSize(sql, false), "'"
	case (c == 'e' || c == 'E') && strings.HasPrefix(sql[1:], "'"):
		return 1 + quotedSize(sql[1:], true), "'"
	case c == '"':
		size = quotedSize(sql, false)
		return size, sql[:size]
	case c == '$' && dollarQuote.MatchString(sql):
		quote := dollarQuote.FindString(sql)
		_, rest, _ := strings.Cut(sql[len(quote):], quote)
		return len(sql) - len(rest), "'"
	}
	for size < len(sql) && (isWordByte(sql[size]) || size > 0 && sql[size] == '$') {
		size++
	}
	size = max(size, 1)
	return size, strings.ToLower(sql[:size])
}

func isWordByte(c byte) bool {
	return c == '_' || c >= 0x80 || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}

func commentSize(sql string) int {
	for at, depth := 0, 0; at+1 < len(sql); at++ {
		switch sql[at : at+2] {
		case "/*":
			at, depth = at+1, depth+1
		case "*/":
			at, depth = at+1, depth-1
			if depth == 0 {
				return at + 1
			}
		}
	}
	return len(sql)
}

func quotedSize(sql string, backslashes bool) int {
	for at := 1; at < len(sql); at++ {
		isDoubled := sql[at] == sql[0] && at+1 < len(sql) && sql[at+1] == sql[0]
		if isDoubled || backslashes && sql[at] == '\\' {
			at++
		} else if sql[at] == sql[0] {
			return at + 1
		}
	}
	return len(sql)
}

// Split returns the statements of a text, without the empty ones.
func Split(sql string) (statements []string) {
	var start, depth, blocks int
	var previous string
	for t := range tokens(sql) {
		switch {
		case t.text == ";" && depth == 0 && blocks == 0:
			if previous != "" {
				statements = append(statements, sql[start:t.start])
			}
			start, t.text = t.end, ""
		case t.text == "(":
			depth++
		case t.text == ")":
			depth = max(depth-1, 0)
		case t.text == "atomic" && previous == "begin", t.text == "case" && blocks > 0: // a function's body has statements of its own
			blocks++
		case t.text == "end":
			blocks = max(blocks-1, 0)
		}
		previous = t.text
	}
	if previous != "" {
		statements = append(statements, sql[start:])
	}
	return statements
}

// Words returns up to most of a statement's tokens, or all for -1, without semicolons. Keywords are in lower case.
func Words(sql string, most int) (words []string) {
	for t := range tokens(sql) {
		if t.text != ";" {
			words = append(words, t.text)
		}
		if len(words) == most {
			break
		}
	}
	return words
}

// Bare returns a statement as its first word, a space, and the rest.
func Bare(sql string) string {
	for t := range tokens(sql) {
		if t.text != ";" {
			return sql[t.start:t.end] + " " + strings.TrimSpace(sql[t.end:])
		}
	}
	return ""
}
