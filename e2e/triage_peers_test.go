//go:build peers

package e2e

import (
	"fmt"
	"path/filepath"
	"testing"
)

func TestPeerTriageExample(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "", `
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: shop}}`)
	breakCheckout(c)
	const images = "-n shop get deployments -o jsonpath={..image}"
	example, err := filepath.Abs("../examples/k8s-triage/task.yaml")
	must(t, err)

	id := c.ok("run", "-d", example)
	p := c.awaitProposal(id, "pending")
	contains(t, p.Preview, "Change deployments.apps/checkout in namespace shop", "-      - image: checkout:2-typo", "+      - image: checkout:1")
	equal(t, "the images before approval", c.kubectl(images), "checkout:2-typo web:1")
	c.ok("approve", p.ID)
	contains(t, c.output(id), "checkout cannot pull checkout:2-typo", "deployment.apps/checkout rolled back")
	equal(t, "the images", c.kubectl(images), "checkout:1 web:1")
}

// breakCheckout leaves what a bad rollout would, next to a sound Deployment. This cluster has no controllers to do it.
func breakCheckout(c cluster) {
	create := func(form string, args ...any) (uid string) {
		return c.Kubectl(c.t, fmt.Sprintf(form, args...), "-n", "shop", "create", "-f-", "-o", "jsonpath={.metadata.uid}")
	}
	const (
		pod   = `spec: {containers: [{name: app, image: "%s"}]}`
		spec  = `spec: {selector: {matchLabels: {app: checkout}}, template: {metadata: {labels: {app: checkout}}, ` + pod + `}}`
		owner = `ownerReferences: [{apiVersion: apps/v1, controller: true, kind: %s, name: %s, uid: %s}]`
		set   = `{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: checkout-%d, labels: {app: checkout},
  annotations: {deployment.kubernetes.io/revision: "%d"}, ` + owner + `}, ` + spec + `}`
	)
	create(webDeployment)
	deployment := create("---\n{apiVersion: apps/v1, kind: Deployment, metadata: {name: checkout}, "+spec+"}", "checkout:2-typo")
	create("---\n"+set, 1, 1, "Deployment", "checkout", deployment, "checkout:1")
	newest := create("---\n"+set, 2, 2, "Deployment", "checkout", deployment, "checkout:2-typo")
	create("---\n{apiVersion: v1, kind: Pod, metadata: {name: checkout-2-a, "+owner+"}, "+pod+"}", "ReplicaSet", "checkout-2", newest, "checkout:2-typo")
	c.kubectl(`-n shop patch deployment checkout --subresource=status -p {"status":{"replicas":1,"unavailableReplicas":1}}`)
	c.kubectl(`-n shop patch pod checkout-2-a --subresource=status -p {"status":{"containerStatuses":[` +
		`{"name":"app","image":"checkout:2-typo","state":{"waiting":{"reason":"ImagePullBackOff"}}}]}}`)
}
