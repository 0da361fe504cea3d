package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/hutch/hutch/agent/client"
	"github.com/hutch/hutch/internal/testonnx"
)

type listedModel struct {
	Name, Digest, Problem, Reference string
	Labels                           int
}

// exportSum writes a model of tensors with two files of weights, and returns its path.
func (n *node) exportSum(folder string, value float32) string {
	n.file(folder+"/model.onnx.data", string(testonnx.Floats(testonnx.Count, value)))
	n.file(folder+"/more", string(testonnx.Floats(testonnx.Count, 1)))
	return n.dir + "/" + n.file(folder+"/model.onnx", string(testonnx.Sum(13, "model.onnx.data", "more")))
}

// hollow makes a large file that takes no room.
func (n *node) hollow(name string, size int64) string {
	must(n.t, os.Truncate(n.dir+"/"+n.file(name, "GGUF"), size))
	return name
}

func (n *node) model(name string) (found listedModel) {
	for _, m := range decode[[]listedModel](n, "model", "ls") {
		if m.Name == name {
			found = m
		}
	}
	return found
}

func TestAModelIsAddedWithTheWeightsBesideIt(t *testing.T) {
	t.Parallel()
	n := idleNode(t)
	path := n.exportSum("export", 2)
	n.file("export/up.onnx", string(testonnx.Sum(13, "../export/more")))
	writeFile(t, n.home+"/inside.onnx", string(testonnx.Sum(13, "key")))
	writeFile(t, n.home+"/key", string(testonnx.Floats(testonnx.Count, 1)))
	n.configure(fmt.Sprintf("infer: {memory: 256MiB}\nmodels: {placed: {file: %q}, inside: {file: inside.onnx}}", path))
	added := decode[listedModel](n, "model", "add", "sum", path)
	equal(t, "the digest in place", n.model("placed").Digest, added.Digest)
	contains(t, n.model("inside").Problem, "among the node's own")
	n.fails(1, []string{"model", "add", "up", "export/up.onnx"}, `"../export/more"`, "only a file beside it")
	contains(t, n.pipe(readFile(t, path), "model", "add", "piped", "-").stderr, "model.onnx.data, which did not come with it")
	n.fails(1, []string{"model", "add", "big", n.hollow("big.gguf", 40<<30)}, "it is 40.0GiB, and the node has 256.0MiB")

	c := client.New(client.Options{Home: n.home})
	other, err := c.AddModel(t.Context(), "other", n.exportSum("other", 3), client.ModelSettings{}, []string{})
	must(t, err)
	equal(t, "other weights have the same digest", other.Digest == added.Digest, false)
	must(t, c.RemoveModel(t.Context(), "other"))
	listed, err := c.Models(t.Context())
	must(t, err)
	equal(t, "models", len(listed), 3)

	n.ok("backup", "--images", "node.backup")
	must(t, os.RemoveAll(n.dir+"/export"))
	restored := stoppedNode(t, "")
	must(t, os.Remove(restored.home+"/hutch.yaml"))
	restored.ok("restore", n.dir+"/node.backup")
	restored.start()
	equal(t, "the model from a backup", restored.model("sum"), added)
}

func TestAModelOfTensorsIsPushedAndDeployedWithItsWeights(t *testing.T) {
	t.Parallel()
	f, n := newFleet(t), stoppedNode(t, "infer: {memory: 256MiB}")
	n.start()
	f.enrol(n, "pi-1", "--allow", "push")
	f.fails(1, []string{"fleet", "push", "model", "big", f.hollow("big.gguf", 40<<30), "--all"}, "it is 40.0GiB, and the node has 256.0MiB")

	path := f.exportSum("export", 2)
	f.everywhere("push", "model", "sum", path)
	f.everywhere("push", "model", "copy", path)
	pushed := n.model("copy").Digest
	equal(t, "the digest of the same files, added", decode[listedModel](n, "model", "add", "sum", path).Digest, pushed)

	file := existing(t, n.home+"/models/*.weights")[0]
	sound := readFile(t, file)
	writeFile(t, file, sound[:len(sound)-1]+"x")
	n.ok("model", "ls")
	eventually(t, "the weights have been fetched again", func() bool { return readFile(t, file) == sound })

	f.exportSum("export", 3)
	deployment := "{name: site, select: {}, models: {deployed: {file: export/model.onnx, mean: []}}}"
	f.ok("fleet", "deploy", f.file("site.yaml", deployment), "--wait", "4m")
	deployed := n.model("deployed")
	equal(t, "it is deployed with its new weights", deployed.Digest != "" && deployed.Digest != pushed && deployed.Problem == "", true)
	small := strings.Replace(deployment, "models:", "config: {infer: {memory: 200KiB}}, models:", 1)
	f.fails(1, []string{"fleet", "deploy", f.file("site.yaml", small)}, "site.yaml:1", "the node has 200.0KiB")

	// The status of a node that is offline may be out of date, so the node decides.
	n.stop()
	f.awaitNode("pi-1", "offline")
	late := f.post("push", "model", "late", path)
	n.configure("infer: {memory: 100KiB}")
	n.start()
	contains(t, f.awaitAnswer(late, "refused").Reason, "it is 256.", "the node has 100.0KiB")
}
