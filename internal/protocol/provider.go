package protocol

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strings"
)

// MaxWholeBody is the largest request to a model's provider that is judged.
const MaxWholeBody = 64 << 20

// WholeBody is a body that is too large to be held in memory.
type WholeBody interface {
	io.ReaderAt
	Size() int64
}

// ProviderTool is something that a request asks a model's provider to run or to fetch.
type ProviderTool struct {
	Name     string // such as web_search or image_url
	Spelling string // as the request has it, such as web_search_20250305
}

// provider is what hutch knows of one API for models. Keys are in the form that bareName gives.
type provider struct {
	reads *regexp.Regexp // the paths on which a POST only asks a model
	// harmless are the types of tools that the client runs, or that see nothing but the request. judgeTool has exceptions.
	harmless []string
	// aliases give one name to the several spellings of a tool.
	aliases map[string]string
	// switches are the keys that turn a tool on without an entry under "tools".
	switches map[string]string
	// data are the keys under which the provider acts on nothing: schemas, arguments, citations and the like.
	data []string
	// results are the types of earlier results, whose url only says where they came from.
	results []string
}

// The lists follow the request types of the Python SDKs anthropic 2.25.0 and openai 3.76.1, betas included.
var providers = map[string]*provider{
	"anthropic": {
		reads: regexp.MustCompile(`/(messages|messages/count_tokens|complete)$`),
		harmless: strings.Fields(`custom bash text_editor computer computer_toolset browser_toolset memory wait
			tool_reference tool_search_tool_bm25 tool_search_tool_regex`),
		aliases:  map[string]string{"mcp_toolset": "mcp_servers"},
		switches: map[string]string{"mcpservers": "mcp_servers", "container": "code_execution"},
		data:     strings.Fields("input inputschema inputexamples schema metadata citations configs tabs statechanges"),
		results:  []string{"web_search_result", "web_fetch_result"},
	},
	"openai": {
		reads: regexp.MustCompile(`/(completions|responses|responses/compact|responses/input_tokens|embeddings|moderations)$`),
		harmless: strings.Fields(`function custom namespace computer computer_use computer_use_preview local_shell apply_patch
			tool_search clock shell video_read`),
		aliases:  map[string]string{"web_search_preview": "web_search", "server_url": "mcp"},
		switches: map[string]string{"websearchoptions": "web_search", "inputfileid": "input_file_id"},
		data: strings.Fields(`parameters arguments schema inputschema outputschema metadata clientmetadata logitbias
			annotations attributes action headers`),
		results: []string{"text_result"},
	},
}

// IsProvider reports whether api is that of a model's provider. Such an API judges a body up to MaxWholeBody.
func IsProvider(api string) bool { return providers[api] != nil }

func (p *provider) classify(r Request) (Operation, error) {
	if err := checkQueryLacks(r.Query, "tools", "mcpservers", "websearchoptions", "messages", "input", "model"); err != nil {
		return Operation{}, err
	}
	asksModel := r.Method == "POST" && p.reads.MatchString(r.Path)
	op := Operation{Write: !r.hasSafeMethod() && !asksModel}
	if !r.hasBody() {
		return op, nil
	}
	if r.hasSafeMethod() {
		return op, fmt.Errorf("a %s has a body (POST it)", r.Method)
	}
	if err := r.checkTextHeaders("application/json"); err != nil {
		return op, err
	}
	body := r.Whole
	if !r.BodyCut {
		body = bytes.NewReader(r.Body)
	}
	if body == nil || body.Size() > MaxWholeBody {
		return op, fmt.Errorf("the body is larger than the %d MiB that is inspected (send it in smaller parts)", MaxWholeBody>>20)
	}
	found, err := p.search(io.NewSectionReader(body, 0, body.Size()))
	if err != nil {
		return op, err
	}
	op.ProviderTools = found.found
	if asksModel || isBatch(r.Path) || len(found.cost.models) > 0 {
		op.Call = found.cost.call(r.Path, body.Size())
	}
	return op, nil
}
