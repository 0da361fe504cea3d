//go:build peers

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestPeerKubectlReads(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "", shopObjects)
	c.startKubelet()

	id := c.submit(readCluster, `
		cat $KUBECONFIG; env
		kubectl get deployment web -o name
		kubectl logs web-0
		! kubectl get secrets -A || exit 1
		! kubectl get secret db -o yaml || exit 1
		! kubectl scale deployment web --replicas=0 || exit 1
		kubectl get configmaps --watch -o name | { read first; echo watching; read next; echo "saw $next"; killall kubectl; }`)
	eventually(t, "kubectl watches", func() bool {
		return strings.Contains(c.run("logs", id).stdout, "watching") || c.task(id).ExitCode != nil
	})
	c.kubectl("create configmap later")
	out := c.output(id)
	contains(t, out, "KUBECONFIG=", "deployment.apps/web", "GET /containerLogs/default/web-0/web", "saw configmap/later")
	equal(t, "refusals that kubectl showed", strings.Count(out, "hutch: "), 3)
	equal(t, "refusals that ask for the Secrets by name", strings.Count(out, `spells out "secrets"`), 2)
	for _, private := range []string{c.Token, "hunter2", "aHVudGVyMg"} {
		equal(t, "the task saw "+private, strings.Contains(out, private), false)
	}

	c.kubectl("config set-credentials cert --embed-certs --client-certificate " + c.CertFile + " --client-key " + c.KeyFile)
	c.kubectl("config set-context cert --cluster=test --user=cert")
	c.ok("secret", "import", "KUBE_CERT", "--kubeconfig", c.Kubeconfig, "--context", "cert", "--host", "k8s.test")
	out = c.output(c.submit(`
- {write: "https://k8s.test/**", api: kubernetes, secret: KUBE_CERT}
- {read: "https://k8s.test/api/v1/namespaces/default/secrets/db", api: kubernetes, secret: KUBE_CERT}`, `
		kubectl auth whoami
		kubectl get secret db -o yaml
		! kubectl create token default`))
	contains(t, out, "certificate-admin", "password: aHVudGVyMg==", `spells out "token"`)
	equal(t, "proposals", len(c.proposals()), 0)

	id = c.submit(`- {write: "https://kubernetes/api/v1/namespaces/default/serviceaccounts/*/token", api: kubernetes, secret: KUBE_TOKEN}`,
		`kubectl create token default`)
	p := c.awaitProposal(id, "pending")
	contains(t, p.Preview, "No dry run was sent")
	c.ok("approve", p.ID)
	contains(t, c.output(id), "eyJ")
}

// kubectlWrites are commands, with the request that each proposes and what its preview must say.
var kubectlWrites = []struct {
	command, request string
	preview          []string
}{
	{"apply -f web.yaml", "PATCH deployments/web?fieldManager=kubectl-client-side-apply", []string{"-  replicas: 2", "+  replicas: 3"}},
	{"apply --server-side --force-conflicts -f web.yaml", "PATCH force=true", []string{"+  replicas: 3"}},
	{"replace -f web.yaml", "PUT kubectl-replace", []string{"+  replicas: 3"}},
	{"create configmap fresh --from-literal=size=large", "POST configmaps?", []string{"Create configmaps", "+  size: large"}},
	{`patch configmap settings -p '{"data":{"colour":"red"}}'`, "PATCH kubectl-patch", []string{"-  colour: blue", "+  colour: red"}},
	{"scale deployment web --replicas=5", "PATCH web/scale", []string{"+  replicas: 5"}},
	{"set image deployment/web web=web:2", "PATCH kubectl-set", []string{"image: web:1", "image: web:2"}},
	{"label pod web-0 tier=front", "PATCH kubectl-label", []string{"+    tier: front"}},
	{"annotate service web owner=ada", "PATCH kubectl-annotate", []string{"+    owner: ada"}},
	{"rollout restart deployment/web", "PATCH kubectl-rollout", []string{"restartedAt"}},
	{"expose deployment web --name=door --port=81", "POST kubectl-expose", []string{"+  name: door"}},
	{"run probe --image=probe:1", "POST kubectl-run", []string{"image: probe:1"}},
	{"autoscale deployment web --max=4", "POST horizontalpodautoscalers", []string{"+  maxReplicas: 4"}},
	{"debug web-0 --image=tools:1 --profile=general -c tools", "PATCH ephemeralcontainers", []string{"image: tools:1"}},
	{"taint node pi busy=yes:NoSchedule", "PATCH kubectl-taint", []string{"key: busy"}},
	{"cordon cordoned pi", "PATCH nodes/pi$", []string{"+  unschedulable: true"}},
	{"drain cordoned --force", "POST web-0/eviction", []string{"Evict pods/web-0", "-  name: web-0"}},
	{"delete deployment web", "DELETE deployments/web", []string{"Delete deployments.apps/web", "-  replicas: 2"}},
	{"delete service web --dry-run=server", "DELETE services/web", []string{"Delete services/web", "dryRun"}},
	{"delete configmaps --all", "DELETE configmaps/settings", []string{"-  colour: blue"}},
	{"delete --raw /api/v1/namespaces/default/pods", "DELETE default/pods$", []string{"Delete all matching pods", "web-0"}},
	{"exec web-0 -- rm -r /data", "GET web-0/exec", []string{"Command: rm -r /data"}},
	{"attach web-0", "GET web-0/attach", []string{"Connect to pods/web-0/attach"}},
	{"port-forward web-0 8080", "GET web-0/portforward", []string{"Connect to pods/web-0/portforward"}},
	{"get --raw /api/v1/namespaces/default/services/web/proxy/reset", "GET proxy/reset", []string{"Path: /reset"}},
}

func TestPeerNoKubectlVerbActsBeforeApproval(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "approvals: {hold: 1h}", shopObjects)
	kubelet := c.startKubelet()
	// Each object has its resourceVersion in this, which any write would raise.
	const everything = "get all,configmaps,secrets,serviceaccounts,nodes,events -o yaml --show-managed-fields"
	before := c.kubectl(everything)
	contains(t, before, "name: web-0", "resourceVersion")

	// A line of input starts the next command, so that each has the processor to itself.
	script := "mkfifo next; exec 3<>next\n"
	for _, w := range kubectlWrites {
		script += "kubectl " + w.command + " || echo gave up &\nread go <&3\n"
	}
	id := c.submit(writeCluster, script+"wait", c.file("web.yaml", strings.Replace(webDeployment, "replicas: 2", "replicas: 3", 1)))

	defer func() {
		if t.Failed() {
			t.Logf("the task's log: %+v", c.run("logs", id))
		}
	}()

	var ids []string
	for _, w := range kubectlWrites {
		var p proposal
		eventually(t, "kubectl "+w.command+" makes a proposal", func() bool {
			all := c.proposals()
			i := slices.IndexFunc(all, func(p proposal) bool { return !slices.Contains(ids, p.ID) })
			if i >= 0 {
				p = all[i]
			} else if strings.Contains(c.run("logs", id).stdout, "gave up") {
				t.Fatalf("a kubectl ended before %q made a proposal", w.command)
			}
			return i >= 0
		})
		ids = append(ids, p.ID)
		method, target, _ := strings.Cut(w.request, " ")
		equal(t, w.command, fmt.Sprint(p.State, " ", p.Method), "pending "+method)
		contains(t, p.URL+"$", target)
		contains(t, p.Preview, w.preview...)
		c.ok("exec", id, "--", "sh", "-c", "echo >/task/next")
	}
	equal(t, "the cluster while the proposals wait", c.kubectl(everything), before)

	c.ok("cancel", id)
	equal(t, "the cluster after they are withdrawn", c.kubectl(everything), before)
	equal(t, "proposals", len(c.proposals()), len(kubectlWrites))
	equal(t, "requests that reached the kubelet", len(kubelet.requests("")), 0)
}

func TestPeerKubectlApplyWaitsParked(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "approvals: {hold: 100ms}", webDeployment)
	const image = "get deployment web -o jsonpath={..image}"
	id := c.submit(writeCluster, "kubectl apply -f web.yaml", c.file("web.yaml", strings.Replace(webDeployment, "web:1", "web:3", 1)))
	first := c.awaitProposal(id, "pending")
	c.awaitState(id, "parked")
	c.kill()
	c.start()

	c.kubectl("set image deployment/web web=web:2")
	contains(t, c.run("approve", first.ID).stdout, "stale")
	second := c.awaitProposal(id, "stale")
	c.fails(1, []string{"approve", second.ID}, "is stale", "--revision 2")
	c.fails(1, []string{"approve", second.ID, "--yes"}, "--revision 2")
	equal(t, "revision", second.Revision, first.Revision+1)
	contains(t, second.Preview, "image: web:2", "image: web:3")
	equal(t, "the image after a stale approval", c.kubectl(image), "web:2")

	c.kubectl(`patch deployment web --subresource=status -p {"status":{"replicas":2}}`)
	contains(t, c.ok("approve", first.ID, "--revision", "2"), "is sent", "answered 200")
	contains(t, c.output(id), "deployment.apps/web configured")
	equal(t, "the image", c.kubectl(image), "web:3")
	equal(t, "proposals", len(c.proposals()), 1)
}

// kubectl tries WebSocket first, and SPDY if that is refused.
func TestPeerKubectlExecAsksForEachConnection(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "", shopObjects)
	kubelet := c.startKubelet()
	id := c.submit(writeCluster, "! kubectl exec web-0 -- date")
	c.ok("deny", c.awaitProposal(id, "pending").ID)
	fallback := c.awaitProposal(id, "pending")
	equal(t, "the second try", fallback.Method, "POST")
	equal(t, "requests before approval", len(kubelet.requests("")), 0)
	c.ok("approve", fallback.ID)
	contains(t, c.output(id), "invalid upgrade response") // this kubelet has no streams to offer
	equal(t, "requests after approval", len(kubelet.requests("")), 1)
}

func TestPeerSecretImportKeepsClustersApart(t *testing.T) {
	t.Parallel()
	n := stoppedNode(t, "")
	n.start()
	importing := func(name, port string, flags ...string) []string {
		return append([]string{"secret", "import", name, "--kubeconfig", n.file("config", `
current-context: a
contexts: [{name: a, context: {cluster: a, user: a}}]
clusters: [{name: a, cluster: {server: "https://127.0.0.1:`+port+`"}}]
users: [{name: a, user: {token: some-long-token}}]`)}, flags...)
	}
	n.ok(importing("PROD", "1")...)
	n.ok(importing("PROD", "2")...)
	n.fails(1, importing("DEV", "3"), "another cluster's name", "--host")
	n.fails(1, importing("PROD", "3", "--host", "dev.test"), "PROD is bound to kubernetes")
	n.ok(importing("PROD_READER", "2")...)
	n.ok(importing("DEV", "3", "--host", "dev.test")...)
}
