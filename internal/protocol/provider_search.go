package protocol

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

const (
	maxProviderTools = 32
	// These bound the memory that finds a repeated key.
	maxKeys      = 256
	maxKeyLength = 64
)

var (
	toolName    = regexp.MustCompile(`^\w[\w.:-]{0,63}$`)
	toolVersion = regexp.MustCompile(`_\d{4}_?\d\d_?\d\d$`)
	dataURL     = regexp.MustCompile(`^data:([\w.+-]+/[\w.+-]+)?[;,]`)
	searchModel = regexp.MustCompile(`(?i)search-(preview|api)`)

	// toolKeys hold tools. A conversation can define more of them halfway, so they count at any depth.
	toolKeys = []string{"tools", "definition"}
	urlKey   = regexp.MustCompile(`ur[li]s?$`)
)

// toolSearch walks one request's body.
type toolSearch struct {
	*provider
	json  *jsonStream
	found []ProviderTool
	cost  costSearch
}

// place is the key that a value is under. The items of an array count as under the array's key.
type place struct {
	key   string
	bare  string // see bareName
	depth int    // 1 for a key of the body itself
}

// objectFacts is what is kept of an object until its end, since its type may be its last key.
type objectFacts struct {
	kind        string // its "type"
	execution   string
	hasID       bool
	hasURL      bool // its "url" is not a data URL
	sourceIsURL bool
	hosted      bool // its environment is not the client's
}

// search finds, without repeats, what a body asks the provider to run or to fetch, and what it says of its cost.
func (p *provider) search(body io.Reader) (*toolSearch, error) {
	s := &toolSearch{provider: p, json: newJSONStream(body)}
	_, _ = s.json.peek() // object reports a failure
	firstKey := s.json.offset() + 1
	s.cost.askForUsage = Edit{firstKey, firstKey, `"stream_options":` + usageOption + ","}
	facts, err := s.object(place{})
	if err != nil {
		return nil, err
	}
	return s, cmp.Or(s.judgeURLs(place{}, facts, nil), s.json.end())
}

func (s *toolSearch) add(spelling string) error {
	if !toolName.MatchString(spelling) {
		return fmt.Errorf("%.40q is not the name of a tool (send one in letters, digits and _)", spelling)
	}
	name := toolVersion.ReplaceAllString(spelling, "")
	tool := ProviderTool{Name: cmp.Or(s.aliases[name], name), Spelling: spelling}
	if slices.Contains(s.found, tool) {
		return nil
	}
	if len(s.found) == maxProviderTools {
		return fmt.Errorf("the request asks for more than %d kinds of tool (send fewer)", maxProviderTools)
	}
	s.found = append(s.found, tool)
	return nil
}

// value consumes any value, and notes in parent what the enclosing object needs to know of it.
func (s *toolSearch) value(at place, parent *objectFacts) error {
	next, err := s.json.peek()
	switch {
	case err != nil:
		return errNotJSON
	case next == '[':
		return s.json.array(func() error { return s.value(at, parent) })
	case next != 'n' && s.switches[at.bare] != "":
		return cmp.Or(s.json.skip(), s.add(s.switches[at.bare]))
	case next == '"':
		text, err := s.json.text()
		if err != nil {
			return err
		}
		return cmp.Or(s.cost.note(at, text), s.judgeText(at, text, parent))
	case next == '{':
		facts, err := s.object(at)
		if err != nil {
			return err
		}
		return s.judgeObject(at, facts, parent)
	}
	word, err := s.json.literal()
	if err != nil || word == "null" {
		return err
	}
	return s.cost.note(at, word)
}

func (s *toolSearch) object(at place) (facts objectFacts, err error) {
	seen := map[string]bool{}
	err = s.json.object(func(key string) error {
		if len(key) > maxKeyLength || len(seen) == maxKeys {
			return fmt.Errorf("the JSON key %.40q is past the limit of %d keys of %d bytes (remove it)", key, maxKeys, maxKeyLength)
		}
		if err := checkNewKey(key, seen); err != nil {
			return err
		}
		member := place{key: key, bare: bareName(key), depth: at.depth + 1}
		switch {
		case member.depth == 1 && key == "stream_options":
			return s.cost.readStreamOptions(s.json)
		case at.bare == "variables": // a prompt's author chooses these keys, so none has its usual meaning
			return s.value(place{depth: member.depth}, &facts)
		case member.bare == "type":
			return s.keyword(key, "type", &facts.kind)
		case member.bare == "execution":
			return s.keyword(key, "execution", &facts.execution)
		case slices.Contains(s.data, member.bare):
			return s.json.skip()
		}
		facts.hasID = facts.hasID || member.bare == "id"
		return s.value(member, &facts)
	})
	return facts, err
}

// keyword reads a member that can make a tool harmless, and so must have only one reading.
func (s *toolSearch) keyword(key, want string, into *string) (err error) {
	if key != want {
		return fmt.Errorf("the JSON key %.40q is oddly spelt (send %q)", key, want)
	}
	switch next, _ := s.json.peek(); next {
	case '"':
		*into, err = s.json.text()
		return err
	case 'n':
		return s.json.skip()
	}
	return fmt.Errorf("a %q is not a string (send one)", key)
}

func (s *toolSearch) judgeText(at place, text string, parent *objectFacts) error {
	remote := text != "" && !dataURL.MatchString(text)
	switch {
	case at.bare == "url":
		parent.hasURL = parent.hasURL || remote
	case remote && urlKey.MatchString(at.bare):
		return s.add(at.key)
	case remote && oneOf(at.bare, "filedata", "fileid") && strings.Contains(text, ":"): // some gateways take a URL there
		return s.add("file_url")
	case at.bare == "model" && searchModel.MatchString(text):
		return s.add("web_search")
	case at.bare == "tools":
		return s.judgeTool(objectFacts{kind: text})
	case at.bare == "environment":
		parent.hosted = parent.hosted || text != "local"
	}
	return nil
}

func (s *toolSearch) judgeObject(at place, facts objectFacts, parent *objectFacts) error {
	var err error
	switch {
	case slices.Contains(toolKeys, at.bare):
		err = s.judgeTool(facts)
	case at.bare == "environment":
		parent.hosted = parent.hosted || facts.kind != "local"
	case at.bare == "networkpolicy" && facts.kind != "disabled":
		err = s.add("network_policy")
	case at.bare == "prompt" && at.depth == 1 && facts.hasID: // a stored prompt brings its own tools
		err = s.add("stored_prompt")
	}
	return cmp.Or(err, s.judgeURLs(at, facts, parent))
}

func (s *toolSearch) judgeTool(tool objectFacts) error {
	name := toolVersion.ReplaceAllString(tool.kind, "")
	hosted := name == "shell" && tool.hosted || name == "video_read" && tool.execution != "client"
	if tool.kind == "" || slices.Contains(s.harmless, name) && !hosted {
		return nil
	}
	return s.add(tool.kind)
}

// judgeURLs names a URL after what it stands for, such as image_url.
func (s *toolSearch) judgeURLs(at place, facts objectFacts, parent *objectFacts) error {
	if facts.sourceIsURL {
		if err := s.add(cmp.Or(facts.kind, "source") + "_url"); err != nil {
			return err
		}
	}
	switch {
	case at.bare == "source":
		parent.sourceIsURL = parent.sourceIsURL || facts.hasURL || facts.kind == "url"
	case !facts.hasURL:
	case oneOf(at.bare, "content", "results") && slices.Contains(s.results, facts.kind):
	case urlKey.MatchString(at.bare):
		return s.add(at.key)
	default:
		return s.add("url")
	}
	return nil
}
