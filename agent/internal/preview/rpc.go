package preview

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hutch/hutch/internal/protocol"
	"github.com/hutch/hutch/internal/text"
)

const (
	maxParsedBody   = 1 << 20
	maxOutlineDepth = 32
)

// GraphQL shows the document and variables of w, and sends nothing.
func GraphQL(w Write) Preview {
	var p page
	params := w.URL.Query()
	for _, name := range slices.Sorted(maps.Keys(params)) {
		for _, value := range params[name] {
			p.linef("%s, in the URL:", brief(name))
			p.quote(value)
		}
	}
	p.add(outlineBody(w))
	return p.preview("")
}

// MCP shows the tool and arguments of w, and sends nothing.
func MCP(w Write) Preview {
	var p page
	body, cut, err := readUpTo(w.body(), maxParsedBody)
	request := protocol.Request{Method: w.Method, Header: w.Header, Body: body, BodyCut: cut || err != nil}
	if tool := protocol.Classify("mcp", request).Tool; tool != "" {
		p.linef("Call the tool %s", tool)
	}
	p.add(outlineBody(w))
	return p.preview("")
}

// outlineBody lays a JSON body out with its strings unescaped. Any other is shown as it is.
func outlineBody(w Write) string {
	body, cut, err := readUpTo(w.body(), maxParsedBody)
	if err != nil || cut || oddBytes(body) > 0 || !json.Valid(body) {
		return describeBody(w, maxShownBody)
	}
	o := outline{decoder: json.NewDecoder(bytes.NewReader(body))}
	o.decoder.UseNumber()
	if err := o.value("", 0); err != nil {
		return describeBody(w, maxShownBody)
	}
	return o.text.String()
}

// outline works on tokens, so that order, repeated keys and long numbers survive.
type outline struct {
	decoder *json.Decoder
	text    strings.Builder
}

func (o *outline) value(label string, depth int) error {
	if depth > maxOutlineDepth || o.text.Len() > 2*maxParsedBody {
		return errors.New("too large to lay out")
	}
	token, err := o.decoder.Token()
	if err != nil {
		return err
	}
	switch token := token.(type) {
	case json.Delim:
		return o.members(label, token, depth)
	case string:
		if !strings.ContainsAny(token, "\n\"") {
			o.text.WriteString(label + " " + strconv.Quote(token) + "\n")
			break
		}
		o.text.WriteString(label + "\n" + text.Indent(token, strings.Repeat("  ", depth)+"| "))
	default:
		literal, _ := json.Marshal(token) // a number, a boolean or null
		o.text.WriteString(label + " " + string(literal) + "\n")
	}
	return nil
}

func (o *outline) members(label string, opening json.Delim, depth int) error {
	if !o.decoder.More() {
		o.text.WriteString(label + map[json.Delim]string{'{': " {}\n", '[': " []\n"}[opening])
	} else if depth > 0 {
		o.text.WriteString(label + "\n")
	}
	for o.decoder.More() {
		member := "-"
		if opening == '{' {
			token, err := o.decoder.Token()
			if err != nil {
				return err
			}
			key, _ := token.(string)
			member = quoteIfOdd(key) + ":"
		}
		if err := o.value(strings.Repeat("  ", depth)+member, depth+1); err != nil {
			return err
		}
	}
	_, err := o.decoder.Token()
	return err
}

// quoteIfOdd quotes a word unless it is plainly one word.
func quoteIfOdd(word string) string {
	quoted := strconv.Quote(word)
	if word == "" || len(quoted) != len(word)+2 || strings.ContainsAny(word, " :|'") {
		return quoted
	}
	return word
}
