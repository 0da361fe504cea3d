package plan

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// Head is all of a request but its body.
type Head struct {
	Method string      `json:"method"`
	URL    string      `json:"url"`
	Header http.Header `json:"headers"`
	Secret string      `json:"secret,omitempty"` // its name
	Opaque bool        `json:"opaque,omitempty"` // it is a connection, which the task itself opens once the writes before it are done
	Size   int64       `json:"body_size"`
	Digest string      `json:"digest"` // api.WriteDigest of the request
}

// Request is one write of a plan.
type Request struct {
	Head
	Body *io.SectionReader
}

// Encode writes the body of a plan's proposal. Each request is a line of JSON, then its body and a newline.
func Encode(to io.Writer, requests []Request) error {
	heads := json.NewEncoder(to)
	heads.SetEscapeHTML(false)
	for _, r := range requests {
		if err := heads.Encode(r.Head); err != nil {
			return err
		}
		if _, err := io.Copy(to, io.MultiReader(io.NewSectionReader(r.Body, 0, r.Size), strings.NewReader("\n"))); err != nil {
			return err
		}
	}
	return nil
}

// Decode reads what Encode wrote. The bodies stay where they are.
func Decode(from *io.SectionReader) (requests []Request, err error) {
	for offset := int64(0); offset < from.Size(); {
		var r Request
		heads := json.NewDecoder(io.NewSectionReader(from, offset, from.Size()-offset))
		if err := heads.Decode(&r.Head); err != nil {
			return nil, fmt.Errorf("read write %d of the plan: %w", len(requests)+1, err)
		}
		offset += heads.InputOffset() + 1
		r.Body = io.NewSectionReader(from, offset, r.Size)
		requests, offset = append(requests, r), offset+r.Size+1
	}
	return requests, nil
}
