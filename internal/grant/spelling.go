package grant

import (
	"fmt"
	"strings"
)

// Signed links break if their path is spelt anew, even in a way that means the same. So a request keeps the client's spelling beside the canonical one.

// ownSpelling is a valid path with no more escapes added than a request line needs.
func ownSpelling(raw string) string {
	var out strings.Builder
	for i := 0; i < len(raw); i++ {
		switch c := raw[i]; {
		case strings.HasPrefix(raw[i:], "/./"):
			i++
		case c <= ' ' || c > '~' || strings.IndexByte(`\"<>`, c) >= 0:
			fmt.Fprintf(&out, "%%%02X", c)
		default:
			out.WriteByte(c)
		}
	}
	return out.String()
}

// SentPath is the path that goes to the server.
func (r *Request) SentPath() string {
	if r.spelling != "" {
		return r.spelling
	}
	return r.Path
}

// SentURL is URL with SentPath.
func (r *Request) SentURL() string {
	sent := *r
	sent.Path = r.SentPath()
	return sent.URL()
}

// SettleSpelling decides whether the request is sent in the client's own spelling, given its verdict. Servers that decode a
// path read both spellings alike. So the client's is kept if a server that does not decode gets the same verdict from judge.
func (r *Request) SettleSpelling(v Verdict, judge func(*Request) Verdict) {
	if r.spelling == "" {
		return
	}
	undecoded := *r
	undecoded.Path = strings.ReplaceAll(r.spelling, "%", "%25")
	other := judge(&undecoded)
	same := other.Class == v.Class && other.Rule == v.Rule && other.Secret == v.Secret && other.Approvers == v.Approvers
	lineSpellsItSo := strings.HasSuffix(cutAt(v.Rule, "?"), r.Origin()+r.spelling)
	if v.Class == Deny || v.API != "" || !same && !lineSpellsItSo {
		r.spelling = ""
	}
}
