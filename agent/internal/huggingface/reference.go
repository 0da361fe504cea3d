// Package huggingface fetches models from Hugging Face, or from a mirror of it.
package huggingface

import (
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"regexp"
	"strings"
	"unicode"

	"github.com/hutch/hutch/accel/model"
)

// Reference names a model: OWNER/REPO[/FILE or :VARIANT][@REVISION][@sha256:DIGEST].
type Reference struct {
	Repo     string // with its owner
	File     string
	Variant  string // the end of the file's name, such as Q4_K_M
	Revision string // a branch, tag or commit; empty for main
	Digest   string // of the model with its weights, as hutch model ls shows it
}

var validRepo = regexp.MustCompile(`^\w[\w.-]*/\w[\w.-]*$`)

// Parse also takes the address of a page on huggingface.co, and the hf:// paths of Hugging Face's own tools.
func Parse(written string) (ref Reference, err error) {
	rest := strings.TrimSpace(written)
	if at := strings.LastIndex(strings.ToLower(rest), "@sha256:"); at >= 0 {
		rest, ref.Digest = rest[:at], strings.ToLower(rest[at+1:])
		if !model.IsDigest(ref.Digest) {
			return ref, fmt.Errorf("%.80q is not a digest (give all 64 digits, as hutch model pull prints them)", ref.Digest)
		}
	}
	if host, page, isPage := cutSite(rest); isPage {
		if host != "huggingface.co" && host != "www.huggingface.co" && host != "hf.co" {
			return ref, fmt.Errorf("%.80q is not Hugging Face (for a mirror, set HF_ENDPOINT and write OWNER/REPO/FILE)", host)
		}
		rest = fromPage(page)
	}
	rest, ref.Revision, _ = strings.Cut(strings.TrimPrefix(rest, "hf://"), "@")
	owner, rest, _ := strings.Cut(rest, "/")
	name, file, _ := strings.Cut(strings.TrimSuffix(rest, "/"), "/")
	name, ref.Variant, _ = strings.Cut(name, ":")
	ref.Repo, ref.File = owner+"/"+name, file
	if revision, file, _ := strings.Cut(ref.Revision, "/"); ref.File == "" && isModelFile(file) { // OWNER/REPO@REVISION/FILE
		ref.Revision, ref.File = revision, file
	}
	if !validRepo.MatchString(ref.Repo) || ref.File != "" && (ref.Variant != "" || !isPath(ref.File)) || ref.Revision != "" && !isPath(ref.Revision) {
		return ref, fmt.Errorf("%.200q is not a model on Hugging Face (write OWNER/REPO/FILE, or paste the address of the file's page)", written)
	}
	return ref, nil
}

func cutSite(written string) (host, page string, found bool) {
	scheme, rest, hasScheme := strings.Cut(written, "://")
	if !hasScheme {
		rest = written
	}
	host, page, _ = strings.Cut(rest, "/")
	host = strings.ToLower(host)
	return host, page, hasScheme && scheme != "hf" || host == "huggingface.co" || host == "hf.co"
}

// fromPage turns OWNER/REPO/blob/REVISION/FILE into a reference.
func fromPage(page string) string {
	page, _, _ = strings.Cut(page, "?")
	page, _, _ = strings.Cut(page, "#")
	words := strings.Split(page, "/")
	if len(words) >= 4 && (words[2] == "blob" || words[2] == "resolve" || words[2] == "tree") {
		page = strings.Join(append(words[:2:2], words[4:]...), "/") + "@" + words[3]
	}
	if plain, err := url.PathUnescape(page); err == nil {
		return plain
	}
	return page
}

func isPath(written string) bool {
	return fs.ValidPath(written) && written != "." && !strings.ContainsFunc(written, unicode.IsControl)
}

func isModelFile(name string) bool {
	extension := strings.ToLower(path.Ext(name))
	return extension == ".onnx" || extension == ".gguf" || extension == ".tflite"
}

// String is what Parse takes.
func (r Reference) String() string {
	written := r.Repo
	for _, part := range [][2]string{{"/", r.File}, {":", r.Variant}, {"@", r.Revision}, {"@", r.Digest}} {
		if part[1] != "" {
			written += part[0] + part[1]
		}
	}
	return written
}

// Name suggests one for the model.
func (r Reference) Name() string {
	name := strings.ToLower(path.Base(r.Repo))
	name = strings.TrimSuffix(strings.TrimSuffix(name, "-gguf"), "-onnx")
	return name[:min(len(name), 64)]
}
