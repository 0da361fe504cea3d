package yamlfile

import (
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/hutch/hutch/internal/text"
)

const (
	maxDepth = 64
	// aliasAllowance is how many bytes aliases may add to a file.
	aliasAllowance = 1 << 20
)

// parse returns the file's one document, or nil if it holds nothing.
func parse(data []byte) (*yaml.Node, error) {
	source, err := toText(data)
	if err != nil {
		return nil, err
	}
	var found *yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(source)); ; {
		document := new(yaml.Node)
		switch err := decoder.Decode(document); {
		case errors.Is(err, io.EOF):
			return found, nil
		case err != nil:
			return nil, explain(source, err)
		case isNull(document.Content[0]):
			continue
		case found != nil:
			return nil, errorAt(document.Line, "a second document starts here (remove the --- line, or use two files)")
		}
		check := treeCheck{budget: 2*len(source) + aliasAllowance, bangs: findBangs(source)}
		if err := check.walk(document.Content[0], 1); err != nil {
			return nil, err
		}
		found = document
	}
}

// toText returns the file as UTF-8 with line feeds, or says on which line it is not text.
func toText(data []byte) (string, error) {
	source := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text.Decode(data))
	number := 0
	for line := range strings.Lines(source) {
		number++
		if strings.Contains(line, "\x00") {
			return "", errorAt(number, "this line holds the control character U+0000, as UTF-16 without a byte-order mark does (save the file as UTF-8)")
		}
		// Decode puts U+FFFD in place of half a character at the end of UTF-16.
		cutShort := strings.HasSuffix(line, "\ufffd") && !utf8.Valid(data)
		if cutShort || !utf8.ValidString(line) {
			return "", errorAt(number, "this line is not UTF-8 text (save the file as UTF-8)")
		}
		for _, r := range line {
			if unicode.IsControl(r) && r != '\t' && r != '\n' {
				return "", errorAt(number, "this line holds the control character %U (remove it, and save the file as UTF-8)", r)
			}
		}
		if first, _ := utf8.DecodeRuneInString(strings.TrimLeft(line, " ")); first == '\u00a0' {
			return "", errorAt(number, "a no-break space indents this line (use plain spaces)")
		}
	}
	return source, nil
}

var (
	parserMessage = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)
	tabIndent     = regexp.MustCompile(`^[ -]*\t`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
)

// explain rewords the parser's complaint, with the likely cause.
func explain(source string, err error) error {
	match := parserMessage.FindStringSubmatch(err.Error())
	if match == nil {
		return err
	}
	line, _ := strconv.Atoi(match[1])
	line, cause := max(line, 1), match[2]
	if anchor := unknownAnchor.FindStringSubmatch(cause); anchor != nil {
		before, _, _ := strings.Cut(source, "*"+anchor[1])
		return errorAt(strings.Count(before, "\n")+1, "%s (put a value that starts with * in quotes)", cause)
	}
	number := 0
	for content := range strings.Lines(source) {
		number++
		// The parser names the line on which the value before the tab began.
		near := number == line || number > line && strings.Contains(cause, "tab character")
		if near && tabIndent.MatchString(content) {
			return errorAt(number, "a tab indents this line (YAML is indented with spaces)")
		}
		if number <= line+1 && strings.Contains(content, ":\u00a0") {
			return errorAt(number, "a no-break space follows the colon (use a plain space)")
		}
		if strings.HasPrefix(content, "```") {
			return errorAt(number, "this line is a Markdown fence (remove the ``` lines)")
		}
	}
	switch {
	case strings.Contains(cause, "max depth"):
		return errorAt(line, "values are nested more than %d deep", maxDepth)
	case strings.Contains(cause, "mapping values are not allowed"):
		return errorAt(line, `%s (check the indentation, and put a value that holds ": " in quotes)`, cause)
	case strings.Contains(cause, "alphabetic or numeric"), strings.Contains(cause, "cannot start any token"):
		return errorAt(line, "%s (put a value that starts with a symbol in quotes)", cause)
	}
	return errorAt(line, "%s (check the indentation, quotes and brackets from here on)", cause)
}

// treeCheck refuses a tree that is too deep, that aliases blow up, or that would lose text to tags.
type treeCheck struct {
	budget int
	bangs  map[[2]int]bool
}

func (c *treeCheck) walk(node *yaml.Node, depth int) error {
	line := node.Line
	node = resolve(node)
	c.budget -= 1 + len(node.Value)
	switch {
	case depth > maxDepth:
		return errorAt(line, "values are nested more than %d deep", maxDepth)
	case c.budget < 0:
		return errorAt(line, "aliases repeat too much text (write the values out)")
	case node.Style&yaml.TaggedStyle != 0 && !plainTags[node.Tag], c.bangs[[2]int{node.Line, node.Column}]:
		return errorAt(line, "YAML reads a leading ! as a tag (put the value in quotes)")
	}
	for _, inner := range node.Content {
		if err := c.walk(inner, depth+1); err != nil {
			return err
		}
	}
	return nil
}

var plainTags = map[string]bool{"!!str": true, "!!int": true, "!!bool": true, "!!seq": true, "!!map": true, "!!merge": true}

// findBangs lists the line and column of each "! ". The parser drops one that starts a value
// without a trace, which would turn the command "! grep x" into its opposite.
func findBangs(source string) map[[2]int]bool {
	bangs := map[[2]int]bool{}
	line, column := 1, 1
	for i, r := range source {
		if r == '!' && strings.HasPrefix(source[i:], "! ") {
			bangs[[2]int{line, column}] = true
		}
		column++
		if r == '\n' {
			line, column = line+1, 1
		}
	}
	return bangs
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }
