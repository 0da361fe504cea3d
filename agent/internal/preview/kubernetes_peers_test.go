//go:build peers

package preview

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/protocol"
	"github.com/hutch/hutch/internal/testpeer"
)

// cluster is a real API server behind a front that holds writes back, as the gate does.
type cluster struct {
	*testpeer.Kubernetes
	frontFlags []string
	held       recorder
}

func startCluster(t *testing.T) *cluster {
	c := &cluster{Kubernetes: testpeer.StartKubernetes(t)}
	target, err := url.Parse(c.URL)
	must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = c.Client.Transport
	front := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		upgrade := strings.ToLower(r.Header.Get("Upgrade"))
		op := protocol.Classify("kubernetes", protocol.Request{Method: r.Method, Path: r.URL.EscapedPath(), Upgrade: upgrade, Header: r.Header})
		if op.Problem != "" {
			t.Error(op.Problem)
		}
		if !op.Write {
			proxy.ServeHTTP(w, r)
			return
		}
		c.held.keep(c.URL, r)
		http.Error(w, "held", http.StatusForbidden)
	}))
	t.Cleanup(front.Close)
	caFile := filepath.Join(t.TempDir(), "front.crt")
	must(t, os.WriteFile(caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw}), 0o600))
	c.frontFlags = []string{"--server=" + front.URL, "--certificate-authority=" + caFile}

	c.Kubectl(t, shop, "apply", "-f", "-")
	c.Kubectl(t, "", "wait", "--for=condition=Established", "crd/widgets.shop.test")
	c.Kubectl(t, widget, "apply", "-f", "-")
	return c
}

// propose returns the first write that a kubectl command makes.
func (c *cluster) propose(t *testing.T, stdin, command string) Write {
	t.Helper()
	_, err := c.TryKubectl(t, stdin, append(c.frontFlags[:2:2], strings.Fields(command)...)...)
	writes := c.held.take()
	if len(writes) == 0 {
		t.Fatalf("kubectl %s made no write: %v", command, err)
	}
	return writes[0]
}

// state has the version of every object that the tests touch.
func (c *cluster) state(t *testing.T) string {
	return c.Kubectl(t, "", "get", "deploy,po,cm,secret,svc,sa,job,no,ns,widgets,rolebindings",
		"-o", `jsonpath={range .items[*]}{.kind}/{.metadata.name}@{.metadata.resourceVersion} {end}`)
}

// previewAs also checks that only GETs and dry runs go out.
func (c *cluster) previewAs(t *testing.T, token string, w Write) Preview {
	t.Helper()
	p, err := Kubernetes(t.Context(), func(r *http.Request) (*http.Response, error) {
		if r.Method == "DELETE" || r.Method != "GET" && strings.Join(r.URL.Query()["dryRun"], ",") != "All" {
			t.Errorf("sent %s %s", r.Method, r.URL)
		}
		r.Header.Set("Authorization", "Bearer "+token)
		return c.Client.Do(r)
	}, w)
	must(t, err)
	return p
}

// check previews w twice, for the texts and for an effect that holds still.
func (c *cluster) check(t *testing.T, w Write, texts ...string) {
	t.Helper()
	first, second := c.previewAs(t, c.Token, w), c.previewAs(t, c.Token, w)
	expect(t, first, append(texts, "!managedFields", "!hunter2", "!aHVudGVyM")...)
	if first.Effect != second.Effect {
		t.Errorf("the effect moved between:\n%s\nand:\n%s", first.Text, second.Text)
	}
}

func TestPeerKubernetes(t *testing.T) {
	c := startCluster(t)
	t.Run("nothing changes", func(t *testing.T) {
		before := c.state(t)
		t.Run("kubectl", c.testKubectl)
		t.Run("other clients", c.testOtherClients)
		t.Run("a narrow credential", c.testNarrowCredential)
		if after := c.state(t); after != before || !strings.Contains(before, "Deployment/web@") {
			t.Errorf("before: %s\nafter:  %s", before, after)
		}
	})
	t.Run("effect", c.testEffect)
	t.Run("aggregated", c.testAggregated)
}

func (c *cluster) testKubectl(t *testing.T) {
	newImage := strings.Replace(deployment, "web:1", "web:2", 1)
	imageDiff := []string{"-      - image: web:1\n+      - image: web:2\n"}
	for command, row := range map[string]struct {
		stdin string
		want  []string
	}{
		"apply -f -": {newImage, append(imageDiff, "kubectl's copy, changed")},
		"apply --server-side --force-conflicts -f -": {newImage, imageDiff},
		"replace -f -":                   {newImage, imageDiff},
		"set image deploy/web web=web:2": {"", imageDiff},
		`patch deploy web --type=json -p [{"op":"replace","path":"/spec/template/spec/containers/0/image","value":"web:2"}]`: {"", imageDiff},
		`patch widget one --type=merge -p {"status":{"paid":true}}`:                                                          {"", []string{"+  paid: true"}},
		`patch deploy web --subresource=status --type=merge -p {"status":{"replicas":7}}`:                                    {"", []string{"+  replicas: 7"}},
		`patch deploy web -p {"spec":{"replicas":-1}}`: {
			"", []string{"rejects", "422", "must be greater"},
		},
		`patch deploy web -p {"spec":{"replicas":2}}`:   {"", []string{"Nothing would change"}},
		`patch svc web -p {"spec":{"type":"NodePort"}}`: {"", []string{"+  type: NodePort"}},
		`patch secret db -p {"stringData":{"password":"hunter22"}}`: {
			"", []string{"+  password: (hidden, changed)", "   user: (hidden)"},
		},
		`patch secret db -p {"type":7,"stringData":{"password":"hunter2"}}`:                                       {"", []string{"rejects", "not shown"}},
		`patch secret db --type=json -p [{"op":"copy","from":"/data/password","path":"/metadata/annotations/x"}]`: {"", []string{"x: (hidden)"}},

		"scale deploy web --replicas=5": {"", []string{
			"deployments.apps/web/scale in namespace default", "-  replicas: 2\n+  replicas: 5",
		}},
		"scale deploy web --replicas=5 --current-replicas=2":  {"", []string{"+  replicas: 5"}},
		"label deploy web tier=front":                         {"", []string{"+    tier: front"}},
		"annotate cm settings why=test --dry-run=server":      {"", []string{"+    why: test", "dryRun option of its own"}},
		"rollout restart deploy/web":                          {"", []string{"+        kubectl.kubernetes.io/restartedAt"}},
		"cordon pi":                                           {"", []string{"+  unschedulable: true"}},
		"taint node pi a=b:NoExecute":                         {"", []string{"+  - effect: NoExecute"}},
		"create deployment api --image=api:1":                 {"", []string{"Create deployments.apps", "+      - image: api:1"}},
		"create namespace fresh":                              {"", []string{"+  name: fresh"}},
		"create job once --image=job:1":                       {"", []string{"controller-uid"}},
		"create service nodeport np --tcp=80":                 {"", []string{"nodePort"}},
		"create secret generic new --from-literal=k=hunter2":  {"", []string{"+  k: (hidden)"}},
		"create configmap settings --from-literal=colour=red": {"", []string{"rejects", "already exists", `"red"`}},
		"create -f -":            {generatedPod, []string{"+  name: probe-", "kube-api-access-"}},
		"run shell --image=sh:1": {"", []string{"+  - image: sh:1"}},
		"debug web-0 --image=sh:1 -c dbg --profile=general": {"", []string{"+  ephemeralContainers"}},
		"create token default --duration=1h":                {"", []string{"No dry run was sent", "expirationSeconds: 3600", "!eyJ"}},
		"exec web-0 -- rm -rf /data":                        {"", []string{"Connect to pods/web-0/exec", "Command: rm -rf /data"}},
		"delete deploy web --cascade=orphan":                {"", []string{"Delete deployments.apps/web", "Orphan", "-      - image: web:1"}},
		"delete secret db":                                  {"", []string{"-  password: (hidden)"}},
		"delete namespace kube-node-lease":                  {"", []string{"Everything in a namespace"}},
		"delete cm absent":                                  {"", []string{"cannot be read: 404"}},
		"drain cordoned --force":                            {"", []string{"Evict pods/web-0/eviction", "-  nodeName: cordoned"}},
		"drain cordoned --force --disable-eviction":         {"", []string{"Delete pods/web-0"}},
	} {
		t.Run(command, func(t *testing.T) { c.check(t, c.propose(t, row.stdin, command), row.want...) })
	}
}

func (c *cluster) testOtherClients(t *testing.T) {
	const json, merge = "Content-Type: application/json", "Content-Type: application/merge-patch+json"
	const patch, options = `{"data":{"colour":"red"}}`, `{"kind":"DeleteOptions","apiVersion":"v1"}`
	base := c.URL + "/api/v1/namespaces/default/"
	c.check(t, newWrite(t, "DELETE", base+"configmaps/settings?dryRun=All", options, json), "Options: dryRun=All", "-  colour: blue")
	c.check(t, newWrite(t, "DELETE", base+"configmaps", options, json), "1 object\n", "  settings\n", "-  colour: blue")
	c.check(t, newWrite(t, "DELETE", base+"configmaps?labelSelector=a%3Db", ""), "0 objects")
	c.check(t, newWrite(t, "DELETE", base+"secrets", ""), "  db\n")
	c.check(t, newWrite(t, "PATCH", base+"configmaps/settings?dryRun=&dryrun=no", patch, merge, "X-HTTP-Method-Override: DELETE"), "+  colour: red")
	c.check(t, newWrite(t, "PATCH", base+"configmaps/settings?a;dryRun=", patch, merge), "No dry run was sent")
	c.check(t, newWrite(t, "POST", base+"pods/web-0%2Fproxy/reset", "now"), "Connect to", "Path: /reset", "now")
	c.check(t, newWrite(t, "POST", base+"pods/web-0/binding", "{}", json), "No dry run was sent")
	c.check(t, newWrite(t, "POST", base+"pods/web-0/eviction", `{"deleteOptions":{"dryRun":[]}}`, json), "Evict")
}

func (c *cluster) testNarrowCredential(t *testing.T) {
	token := strings.TrimSpace(c.Kubectl(t, "", "create", "token", "default"))
	expect(t, c.previewAs(t, token, c.propose(t, "", "label deploy web a=b")), "Change deployments.apps", "+    a: b")
	expect(t, c.previewAs(t, token, c.propose(t, "", "label widget one a=b")), "No dry run was sent", "get apiservices")
	expect(t, c.previewAs(t, token, c.propose(t, "", "label cm settings a=b")), "rejects", "403")
}

func (c *cluster) testEffect(t *testing.T) {
	setImage, remove := c.propose(t, "", "set image deploy/web web=web:2"), c.propose(t, "", "delete deploy web")
	rotate, create := c.propose(t, "", `patch secret db -p {"stringData":{"password":"next"}}`), c.propose(t, "", "create cm late")
	for _, step := range []struct {
		write   Write
		between string
		moves   bool
	}{
		{remove, `patch deploy web --subresource=status --type=merge -p {"status":{"replicas":1}}`, false},
		{remove, "annotate deploy web deployment.kubernetes.io/revision=9", false},
		{remove, "label deploy web precious=yes", true},
		{setImage, `patch deploy web --subresource=status --type=merge -p {"status":{"replicas":2}}`, false},
		{setImage, "scale deploy web --replicas=3", false},
		{setImage, "set image deploy/web web=web:3", true},
		{setImage, "delete deploy web", true},
		{rotate, `patch secret db -p {"stringData":{"password":"theirs"}}`, true},
		{create, "create cm late", true},
	} {
		before := c.previewAs(t, c.Token, step.write)
		c.Kubectl(t, "", strings.Fields(step.between)...)
		if after := c.previewAs(t, c.Token, step.write); before.Effect == "" || (after.Effect != before.Effect) != step.moves {
			t.Errorf("after %q, want moved = %v between:\n%s\nand:\n%s", step.between, step.moves, before.Text, after.Text)
		}
	}
}

func (c *cluster) testAggregated(t *testing.T) {
	c.Kubectl(t, aggregated, "apply", "-f", "-")
	c.check(t, newWrite(t, "POST", c.URL+"/apis/extra.test/v1/things", "the body"), "is an aggregated API", "the body")
}
