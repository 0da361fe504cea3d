//go:build peers

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/testpeer"
)

const helmGrants = writeCluster + readCluster + `
- {write: "https://kubernetes/api/v1/namespaces/*/secrets/**", api: kubernetes, secret: KUBE_TOKEN}
- {read: "https://kubernetes/api/v1/namespaces/*/secrets/**", api: kubernetes, secret: KUBE_TOKEN}
`

// twins are two clusters that get the same commands: one in plans, and one without hutch.
type twins struct {
	cluster
	direct *testpeer.Kubernetes
}

func newTwins(t *testing.T) twins {
	c := twins{newCluster(t, "approvals: {hold: 1h}", shopObjects), testpeer.StartKubernetes(t)}
	c.direct.Kubectl(t, shopObjects, "apply", "-f-")
	must(t, os.CopyFS(c.dir+"/charts", os.DirFS("testdata/plans")))
	return c
}

func (c twins) rehearse(script string) (id string) {
	c.t.Helper()
	c.file("script.sh", script)
	return c.ok("run", "-d", c.file("task.yaml",
		"image: kubectl\nmemory: 1GiB\ncheckpoints: false\nsteps: [{run: sh -e script.sh, plan: true}]\ninputs: [script.sh, charts]\ngrants:\n"+helmGrants))
}

// awaitPlan ends the test if the task ends first.
func (c twins) awaitPlan(id string) (found proposal) {
	c.t.Helper()
	eventually(c.t, "a plan is proposed or the task ends", func() bool {
		for _, p := range c.proposals() {
			if p.Task == id && p.State == "pending" {
				found = p
			}
		}
		return found.ID != "" || c.task(id).ExitCode != nil
	})
	return found
}

// both runs a script on each cluster, and returns the previews of the plans that it took.
func (c twins) both(script string) (previews []string) {
	c.t.Helper()
	before := c.state(c.Kubernetes)
	id := c.rehearse(script)
	for p := c.awaitPlan(id); p.ID != ""; p = c.awaitPlan(id) {
		if previews == nil {
			equal(c.t, "the cluster before approval", c.state(c.Kubernetes), before)
		}
		previews = append(previews, p.Preview)
		contains(c.t, c.ok("approve", p.ID), "are done")
	}
	if ended := c.task(id); ended.State != "succeeded" {
		c.t.Fatalf("%s: %s\n%+v", script, ended.Reason, c.run("logs", id))
	}
	direct := exec.Command("sh", "-ec", script)
	direct.Dir = c.dir
	programs := filepath.Dir(testpeer.Program(c.t, "helm"))
	direct.Env = []string{"HOME=" + c.t.TempDir(), "KUBECONFIG=" + c.direct.Kubeconfig, "PATH=" + programs + ":/usr/bin:/bin"}
	if out, err := direct.CombinedOutput(); err != nil {
		c.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	equal(c.t, "the cluster after "+script, c.state(c.Kubernetes), c.state(c.direct))
	return previews
}

// madeUp matches the lines in which two clusters differ by chance. helm's packed release holds times; its labels have its status.
var madeUp = regexp.MustCompile(`(?m)^ *(- 10\.96\..*|(uid|resourceVersion|creationTimestamp|time|clusterIP|release|createdAt|modifiedAt): .*)\n`)

func (c twins) state(k *testpeer.Kubernetes) string {
	all := k.Kubectl(c.t, "", "get", "namespaces,deployments,services,configmaps,secrets,serviceaccounts,roles,rolebindings", "-A",
		"-l", "app=shop", "-o", "yaml", "--show-managed-fields")
	return madeUp.ReplaceAllString(all+k.Kubectl(c.t, "", "get", "secrets", "-A", "-l", "owner=helm", "-o", "yaml"), "")
}

func (c twins) once(script string, shown ...string) string {
	c.t.Helper()
	previews := c.both(script)
	equal(c.t, "approvals for "+script, len(previews), 1)
	contains(c.t, previews[0], shown...)
	return previews[0]
}

func TestPeerHelmAndKubectlNeedOneApprovalEach(t *testing.T) {
	t.Parallel()
	c := newTwins(t)
	for _, helm := range []string{"helm3", "helm"} {
		flags := " shop charts/shop --namespace " + helm
		c.once(helm+" install"+flags+" --create-namespace", "Create namespaces/"+helm, "Create deployments.apps/web", "cannot check it before")

		before := c.state(c.Kubernetes)
		id := c.rehearse(helm + " upgrade" + flags + " --set image=web:666")
		c.ok("deny", c.awaitPlan(id).ID, "--reason", "not that image")
		contains(t, c.awaitState(id, "failed").Reason, "not that image")
		equal(t, "the release after a denial", c.state(c.Kubernetes), before)

		preview := c.once(helm+" upgrade"+flags+" --set image=web:2,banner=,password=hunter3",
			"-      - image: web:1", "+      - image: web:2", "Delete configmaps/banner", "(hidden, changed)", "status: deployed")
		equal(t, "the real diff comes first", strings.Index(preview, "web:2") < strings.Index(preview, "sh.helm.release"), true)
		equal(t, "an unchanged Service is shown", strings.Contains(preview, "services/web"), false)
		equal(t, "a password is shown", strings.Contains(preview, "hunter") || strings.Contains(preview, "aHVudGVy"), false)
	}

	c.once("kubectl apply -f charts/folder\nkubectl get deployment,configmap -n depot -l app=shop -o name | grep -c . | grep -x 2", "Create namespaces/depot")
	equal(t, "approvals for no change", len(c.both("kubectl apply -f charts/folder")), 0)
	c.once(`cd charts/folder; sed s/blue/red/ settings.yaml | kubectl apply -f-
		kubectl scale -n depot deployment web --replicas=4
		kubectl get -n depot deployment,configmap -l app=shop -o yaml | grep -cE '^ *(replicas: 4|colour: red)$' | grep -x 2`,
		"+  colour: red", "+  replicas: 4")

	// The second label builds on the first, so it closes the plan.
	equal(t, "approvals", len(c.both(`kubectl label -n depot deployment web a=1; kubectl label -n depot deployment web b=2
		kubectl delete -n depot configmap settings`)), 2)
}

func TestPeerAWaitClosesThePlan(t *testing.T) {
	t.Parallel()
	c := twins{cluster: newCluster(t, "approvals: {hold: 1s}", shopObjects)}
	must(t, os.CopyFS(c.dir+"/charts", os.DirFS("testdata/plans")))
	id := c.rehearse("kubectl apply -f charts/kind.yaml\n" +
		"kubectl wait --for=jsonpath={.status.conditions[1].type}=Established -f charts/kind.yaml --timeout=1h\n" +
		`echo '{"apiVersion": "shop.test/v1", "kind": "Shelf", "metadata": {"name": "top"}}' | kubectl apply -f-`)
	p := c.awaitPlan(id)
	contains(t, p.Preview, "Create customresourcedefinitions")
	c.awaitState(id, "parked")
	c.ok("approve", p.ID)
	p = c.awaitPlan(id)
	contains(t, p.Preview, "Create shelves.shop.test/top in namespace default (server-side dry run)")
	c.ok("approve", p.ID)
	c.output(id)
	contains(t, c.kubectl("get shelves"), "top")
}

func TestPeerAPlanGoesStaleWithTheCluster(t *testing.T) {
	t.Parallel()
	c := twins{cluster: newCluster(t, "approvals: {hold: 1h}", shopObjects)}
	must(t, os.Mkdir(c.dir+"/charts", 0o700))
	id := c.rehearse("kubectl create configmap fresh; kubectl set image deployment/web web=web:3")
	p := c.awaitPlan(id)
	c.kubectl("set image deployment/web web=web:2")
	contains(t, c.run("approve", p.ID).stdout, "stale")
	contains(t, c.awaitProposal(id, "stale").Preview, "image: web:2")
	equal(t, "the first write was sent", strings.Contains(c.kubectl("get configmaps"), "fresh"), false)
	c.ok("approve", p.ID, "--revision", "2")
	c.output(id)
	contains(t, c.kubectl("get configmaps,deployments -o wide"), "fresh", "web:3")
}
