package protocol

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

var mcpReads = []string{
	"initialize", "server/discover", "ping", "resources/read", "prompts/get", "completion/complete",
	// These change only what the server tells this client.
	"subscriptions/listen", "resources/subscribe", "resources/unsubscribe", "logging/setLevel",
}

func classifyMCP(r Request) (Operation, error) {
	if err := checkQueryLacks(r.Query, "method", "params"); err != nil {
		return Operation{}, err
	}
	if r.Method != "POST" {
		if r.hasBody() {
			return Operation{}, fmt.Errorf("a %s has a body (POST it)", r.Method)
		}
		endsSession := r.Method == "DELETE" && r.header("Mcp-Session-Id") != ""
		return Operation{Write: !r.hasSafeMethod() && !endsSession}, checkMCPHeaders(r, "", "")
	}
	message, err := r.jsonBody("application/json")
	if err != nil {
		return Operation{}, err
	}
	if message["method"] == nil && (message["result"] != nil || message["error"] != nil) {
		if err := message.only("jsonrpc", "id", "result", "error"); err != nil {
			return Operation{}, err
		}
		return Operation{}, checkMCPHeaders(r, "", "")
	}
	method, name, err := mcpCall(message)
	if err != nil {
		return Operation{}, err
	}
	isNotification := strings.HasPrefix(method, "notifications/") && message["id"] == nil
	op := Operation{Write: !isNotification && !strings.HasSuffix(method, "/list") && !slices.Contains(mcpReads, method)}
	if method == "tools/call" {
		op.Tool = name
	}
	return op, checkMCPHeaders(r, method, name)
}

// mcpCall returns a request's method, and the tool, prompt or resource that it names.
func mcpCall(message object) (method, name string, err error) {
	if err := message.only("jsonrpc", "id", "method", "params"); err != nil {
		return "", "", err
	}
	method = message.text("method")
	// A lenient server would run a tool for Tools/Call, unjudged by name.
	if !isPlainName(method) || method != "tools/call" && bareName(method) == "toolscall" {
		return "", "", fmt.Errorf(`%.40q is not a method (send a JSON-RPC message with one such as "tools/call")`, method)
	}
	var params object
	if raw := message["params"]; raw != nil && string(raw) != "null" {
		if params, err = parseObject(raw, `"params"`); err != nil {
			return "", "", err
		}
	}
	name = params.text("name")
	if strings.HasPrefix(method, "resources/") {
		name = params.text("uri")
	}
	if method == "tools/call" && !isPlainName(name) {
		return "", "", fmt.Errorf("%.40q is not a tool's name (send one without spaces in params.name)", name)
	}
	return method, name, nil
}

func isPlainName(s string) bool {
	return s != "" && len(s) <= 256 && !strings.ContainsFunc(s, func(r rune) bool {
		return r == ' ' || r == unicode.ReplacementChar || !unicode.IsPrint(r)
	})
}

// checkMCPHeaders makes sure that a gateway which routes by header sees what was judged.
func checkMCPHeaders(r Request, method, name string) error {
	if got := r.header("Mcp-Method"); got != "" && got != method {
		return errors.New("the Mcp-Method header disagrees with the body (send the same method in both)")
	}
	if got := r.header("Mcp-Name"); got != "" && got != name && got != "=?base64?"+base64.StdEncoding.EncodeToString([]byte(name))+"?=" {
		return errors.New("the Mcp-Name header disagrees with the body (send the same name in both)")
	}
	return nil
}
