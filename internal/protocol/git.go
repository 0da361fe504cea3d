package protocol

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
)

// The endpoints under a repository's path.
const (
	infoRefs    = "info/refs"
	uploadPack  = "git-upload-pack"
	receivePack = "git-receive-pack"
	lfsBatch    = "info/lfs/objects/batch"
	lfsVerify   = "info/lfs/locks/verify"
)

// gitEndpoint splits an escaped path into a repository and one of the endpoints above.
func gitEndpoint(path string) (repository, endpoint string) {
	for _, endpoint := range []string{infoRefs, uploadPack, receivePack, lfsBatch, lfsVerify} {
		if repository, ok := strings.CutSuffix(path, "/"+endpoint); ok {
			return repository, endpoint
		}
	}
	return "", ""
}

func classifyGit(r Request) (Operation, error) {
	repository, endpoint := gitEndpoint(r.Path)
	op := Operation{Write: r.Method != "GET" && r.Method != "HEAD", Repository: repository}
	if !op.Write {
		return op, nil
	}
	if r.Method != "POST" || r.Query != "" {
		endpoint = ""
	}
	var err error
	switch endpoint {
	case uploadPack:
		op.Write = r.header("Content-Type") != "application/x-git-upload-pack-request"
	case receivePack:
		// Before a large push git tries its credentials with an empty list of commands.
		op.Write = string(r.Body) != "0000" || r.BodyCut || r.header("Content-Encoding") != ""
		if op.Write {
			op.Refs, err = pushedRefs(r)
		}
	case lfsBatch:
		var body object
		body, err = r.jsonBody(lfsMediaType, "application/json")
		op.Write = body.text("operation") != "download"
	case lfsVerify:
		op.Write = r.checkText(lfsMediaType) != nil
	default:
		if mayBePush(r) {
			err = errors.New("this may be a push, but its refs cannot be judged (POST it to REPOSITORY/git-receive-pack, with no query)")
		}
	}
	return op, err
}

const lfsMediaType = "application/vnd.git-lfs+json"

// mayBePush finds spellings that a lenient server would take for a push, and
// that would slip past a limit on branches.
func mayBePush(r Request) bool {
	target, err := url.PathUnescape(r.Path + "?" + r.Query)
	return err != nil || strings.Contains(strings.ToLower(target+r.header("Content-Type")), receivePack)
}

func pushedRefs(r Request) ([]string, error) {
	var body io.Reader = bytes.NewReader(r.Body)
	switch encoding := r.header("Content-Encoding"); encoding {
	case "", "identity":
	case "gzip", "x-gzip":
		unzipped, err := gzip.NewReader(body)
		if err != nil {
			return nil, errors.New("the body is not gzip (send it without Content-Encoding)")
		}
		unzipped.Multistream(false) // servers differ on whether a second member counts
		body = unzipped
	default:
		return nil, fmt.Errorf("the body is encoded as %.40q (send it plain or as gzip)", encoding)
	}
	push, err := ReadPush(body)
	if err != nil {
		return nil, err
	}
	refs := make([]string, len(push.Commands))
	for i, command := range push.Commands {
		refs[i] = command.Ref
	}
	return refs, nil
}
