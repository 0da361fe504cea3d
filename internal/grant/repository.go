package grant

import (
	"slices"
	"strings"

	"github.com/hutch/hutch/internal/protocol"
)

// repository is the git repository that a request is about, in each spelling that a line may use.
type repository struct {
	exact    []readPath // nil unless the request is for one of git's own endpoints
	possible []readPath // also where a lenient server, or one that serves plain files, may find one
}

// inRepository lists the names that a git server looks for directly under a repository.
var inRepository = []string{".git", "info", "objects", "head", "git-upload-pack", "git-receive-pack", "git-upload-archive"}

// maxRepositories bounds the work on a path that is made of such names.
const maxRepositories = 4

func findRepository(r *Request, path readPath) (found repository) {
	if name := protocol.Classify(apiGit, protocol.Request{Method: "GET", Path: r.Path}).Repository; name != "" {
		name = strings.TrimSuffix(name, ".git")
		found.exact = []readPath{read(name), read(name + ".git"), read(name + "/"), read(name + ".git/")}
	}
	found.possible = slices.Clone(found.exact)
	for i, how := range path {
		if i > 0 && slices.Equal(how.loose, path[i-1].loose) {
			continue
		}
		count := 0
		for end, segment := range how.loose {
			last := end+1 == len(how.loose)
			if !strings.HasSuffix(segment, ".git") && (last || !slices.Contains(inRepository, how.loose[end+1])) {
				continue
			}
			for _, suffix := range []string{"", ".git"} {
				name := append(slices.Clone(how.loose[:end]), strings.TrimSuffix(segment, ".git")+suffix)
				found.possible = append(found.possible, readPath{{exact: name, loose: name}})
			}
			count++
			if count == maxRepositories {
				break
			}
		}
	}
	return found
}
