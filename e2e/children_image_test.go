package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// aliasBase gives the files of base another name and a variable. Unlike an import, that needs no new template.
func (n *node) aliasBase(name, variable string) {
	n.t.Helper()
	builtIn := filepath.Join(prefix, "lib/hutch", runtime.GOARCH, "images")
	var record map[string]any
	must(n.t, json.Unmarshal([]byte(readFile(n.t, builtIn+"/base.json")), &record))
	record["name"], record["config"] = name, map[string]any{"env": []string{variable}}
	encoded, err := json.Marshal(record)
	must(n.t, err)
	must(n.t, os.MkdirAll(n.home+"/images", 0o700))
	writeFile(n.t, n.home+"/images/"+name+".json", string(encoded))
	file := "/" + strings.TrimPrefix(record["digest"].(string), "sha256:") + ".erofs"
	if err := os.Link(builtIn+file, n.home+"/images"+file); !os.IsExist(err) {
		must(n.t, err)
	}
}

func TestAChildGetsOnlyItsParentsImageAndGrantedOnes(t *testing.T) {
	t.Parallel()
	n := newNode(t, "")
	n.aliasBase("own", "WHICH=first")
	n.aliasBase("private", "WHICH=private")
	id := n.ok("run", "-d", "--image", "own", "--", "sleep", "600")
	n.awaitState(id, "running")
	child := func(flags ...string) result {
		return n.run("exec", id, "--", "sh", "-c", "hutch-guest run "+strings.Join(flags, " ")+" -- sh -c 'echo image $WHICH.'")
	}

	refusal := child("--image private")
	equal(t, "exit code", refusal.code, 125)
	contains(t, refusal.stderr, `add "image: private" to grants`)
	absent := child("--image absent").stderr
	equal(t, "the refusal of an image that is not there", absent, strings.ReplaceAll(refusal.stderr, "private", "absent"))
	contains(t, child().stdout, "image first.")

	n.aliasBase("own", "WHICH=second")
	contains(t, child().stderr, "own has changed", `add "image: own" to grants`)
	contains(t, child("--image BASE").stdout, "image .")

	n.ok("grant", id, "--image", "priv*")
	contains(t, child("--image private").stdout, "image private.")
	missing := child("--image privy").stderr
	contains(t, missing, "not found")
	equal(t, "other images are named in "+missing, strings.Contains(missing, "own"), false)
	n.ok("cancel", id)
}
