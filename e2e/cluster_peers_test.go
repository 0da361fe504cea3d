//go:build peers

package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/testpeer"
)

// peerRoots holds the root folders that scripts/peers.sh makes.
const peerRoots = "../.cache/peers/roots/"

func (n *node) importRoot(name string) {
	n.t.Helper()
	root, err := filepath.Abs(peerRoots + name)
	must(n.t, err)
	n.ok("image", "import", root, name)
}

// cluster is a real API server, and a node that has its token and an image with kubectl.
type cluster struct {
	*testpeer.Kubernetes
	*node
}

func newCluster(t *testing.T, config, objects string) cluster {
	t.Helper()
	c := cluster{testpeer.StartKubernetes(t), stoppedNode(t, config)}
	c.Kubectl(t, objects, "apply", "-f-")
	c.start()
	c.importRoot("kubectl")
	contains(t, c.ok("secret", "import", "KUBE_TOKEN", "--kubeconfig", c.Kubeconfig), "https://kubernetes/**")
	return c
}

// kubectl runs on the host, with the words of a command.
func (c cluster) kubectl(command string) string {
	c.t.Helper()
	return c.Kubectl(c.t, "", strings.Fields(command)...)
}

// startKubelet makes web-0 a running pod on a node whose kubelet only echoes requests.
func (c cluster) startKubelet() *upstream {
	kubelet := newUpstream(c.t, nil, "kubelet.test")
	host, port, _ := strings.Cut(kubelet.address, ":")
	c.kubectl(`patch node cordoned --subresource=status -p {"status":{"addresses":[{"type":"InternalIP","address":"` + host + `"}],` +
		`"daemonEndpoints":{"kubeletEndpoint":{"Port":` + port + `}}}}`)
	c.kubectl(`patch pod web-0 --subresource=status -p {"status":{"phase":"Running"}}`)
	return kubelet
}

// submit starts a task that runs a script, with files for its folder.
func (c cluster) submit(grants, script string, inputs ...string) string {
	c.t.Helper()
	inputs = append(inputs, c.file("script.sh", script))
	return c.ok("run", "-d", c.file("task.yaml", "image: kubectl\nmemory: 1GiB\nsteps: [{run: sh -e script.sh}]\n"+
		"inputs: ["+strings.Join(inputs, ", ")+"]\ngrants:\n"+grants))
}

// output waits for a task to succeed, and returns what it printed.
func (c cluster) output(id string) string {
	c.t.Helper()
	c.awaitState(id, "succeeded")
	logs := c.run("logs", id)
	return logs.stdout + logs.stderr
}

const (
	readCluster  = `- {read: "https://kubernetes/**", api: kubernetes, secret: KUBE_TOKEN}` + "\n"
	writeCluster = `- {write: "https://kubernetes/**", api: kubernetes, secret: KUBE_TOKEN}` + "\n"
)

const webDeployment = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: "web:1"}]}
`

const shopObjects = webDeployment + `
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {colour: blue}}
---
{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: hunter2}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Node, metadata: {name: pi}}
---
{apiVersion: v1, kind: Node, metadata: {name: cordoned}, spec: {unschedulable: true}}
---
{apiVersion: v1, kind: Pod, metadata: {name: web-0}, spec: {nodeName: cordoned, containers: [{name: web, image: "web:1"}]}}
`
