package protocol

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"
)

// maxTokens bounds the parser's time, memory and depth.
const maxTokens = 15000

var (
	graphQLKeys = []string{"query", "variables", "operationName", "extensions"}
	// storedKeys are the names by which servers look up a stored document.
	storedKeys = []string{"id", "docid", "documentid", "queryid", "operationid", "queryhash", "hash", "sha256hash"}

	errPersisted = errors.New("a persisted query cannot be judged (turn them off, and send the document in \"query\")")
)

func classifyGraphQL(r Request) (Operation, error) {
	var document string
	var err error
	switch {
	case r.Method == "POST":
		document, err = postedDocument(r)
	case !r.hasSafeMethod():
		err = fmt.Errorf("%s carries no operation (use GET or POST)", r.Method)
	case r.hasBody():
		err = fmt.Errorf("a %s has a body (POST it)", r.Method)
	case r.Method == "OPTIONS" && r.Query == "":
		return Operation{}, nil
	default:
		document, err = documentInURL(r.Query)
	}
	if err != nil {
		return Operation{}, err
	}
	write, err := hasMutation(document)
	return Operation{Write: write}, err
}

func postedDocument(r Request) (string, error) {
	if err := checkQueryLacks(r.Query, slices.Concat(graphQLKeys, storedKeys)...); err != nil {
		return "", err
	}
	if r.checkText("application/graphql") == nil {
		return string(r.Body), nil
	}
	body, err := r.jsonBody("application/json", "application/graphql+json")
	if err != nil {
		return "", err
	}
	for key := range body {
		if slices.Contains(storedKeys, bareName(key)) {
			return "", errPersisted
		}
	}
	if err := body.only(graphQLKeys...); err != nil {
		return "", err
	}
	return body.text("query"), checkExtensions(body["extensions"])
}

func documentInURL(query string) (string, error) {
	params, err := url.ParseQuery(query)
	if err != nil {
		return "", errQuery
	}
	for name, values := range params {
		bare := bareName(name)
		if slices.Contains(storedKeys, bare) {
			return "", errPersisted
		}
		if oneOf(bare, graphQLKeys...) && (len(values) > 1 || !slices.Contains(graphQLKeys, name)) {
			return "", fmt.Errorf("the parameter %.40q is repeated or oddly spelt (send each of %s at most once)", name, strings.Join(graphQLKeys, ", "))
		}
	}
	return params.Get("query"), checkExtensions([]byte(params.Get("extensions")))
}

func checkExtensions(raw []byte) error {
	if len(raw) == 0 || string(raw) == "null" {
		return nil
	}
	extensions, err := parseObject(raw, `"extensions"`)
	for key := range extensions {
		if bare := bareName(key); strings.HasPrefix(bare, "persisted") || slices.Contains(storedKeys, bare) {
			return errPersisted
		}
	}
	return err
}

// hasMutation looks at every operation, so it does not matter which one the server picks.
func hasMutation(document string) (bool, error) {
	// Parsers disagree on whether these end a comment.
	if strings.ContainsAny(strings.ReplaceAll(document, "\r\n", "\n"), "\x00\v\f\r\u0085\u2028\u2029") {
		return false, errors.New("the document has an unusual line break (end lines with a line feed, and put such text in variables)")
	}
	parsed, err := parser.ParseQueryWithTokenLimit(&ast.Source{Name: "query", Input: document}, maxTokens)
	if err != nil {
		return false, fmt.Errorf("the document does not parse: %.200s (send valid GraphQL of at most %d tokens)", err.Error(), maxTokens)
	}
	if len(parsed.Operations) == 0 {
		return false, errors.New(`the request has no operation (send the document in "query")`)
	}
	return slices.ContainsFunc(parsed.Operations, func(op *ast.OperationDefinition) bool {
		return op.Operation != ast.Query && op.Operation != ast.Subscription
	}), nil
}
