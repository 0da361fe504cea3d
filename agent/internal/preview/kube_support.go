package preview

import (
	"context"
	"net/http"
	"slices"
	"strings"
)

var (
	// dryRunSubresources are stored by the same code as the object itself.
	dryRunSubresources = []string{"", "status", "scale", "finalize", "ephemeralcontainers", "resize"}

	// builtInAPIs are served by kube-apiserver itself in every cluster.
	builtInAPIs = strings.Fields(`
		admissionregistration.k8s.io/v1 apiextensions.k8s.io/v1 apiregistration.k8s.io/v1 apps/v1
		autoscaling/v1 autoscaling/v2 batch/v1 coordination.k8s.io/v1 discovery.k8s.io/v1
		events.k8s.io/v1 flowcontrol.apiserver.k8s.io/v1 networking.k8s.io/v1 node.k8s.io/v1
		policy/v1 rbac.authorization.k8s.io/v1 scheduling.k8s.io/v1 storage.k8s.io/v1`)
)

// doubtAboutDryRun says why the server might carry the write out despite
// dryRun=All, or returns "" where there is evidence that it will not.
func (k *kubePreview) doubtAboutDryRun(ctx context.Context) (string, error) {
	switch {
	case !slices.Contains([]string{http.MethodPost, http.MethodPut, http.MethodPatch}, k.write.Method):
		return "this method has none", nil
	case !slices.Contains(dryRunSubresources, k.path.Subresource) || k.isCore("bindings"):
		return "it is not known to hold for " + brief(k.qualified()), nil
	case k.write.body().Size() > maxKubeReply:
		return "the body is larger than the API server accepts", nil
	}
	if doubt, err := k.doubtAboutServer(ctx); doubt != "" || err != nil {
		return doubt, err
	}
	// Discovery also shows that this is Kubernetes, and not a server that would ignore dryRun.
	discovery, err := k.get(ctx, k.apiRoot())
	if err != nil {
		return "", err
	}
	lists := func(name string) bool {
		return slices.ContainsFunc(listAt(discovery.object, "resources"), func(r any) bool { return textAt(r, "name") == name })
	}
	if !discovery.ok() || textAt(discovery.object, "kind") != "APIResourceList" || !lists(k.qualified()) {
		return "the server does not list " + brief(k.qualified()+" under "+k.apiRoot()), nil
	}
	k.hasStatus = lists(k.path.Resource + "/status")
	return "", nil
}

// doubtAboutServer rules out aggregated APIs, whose servers are free to ignore dryRun.
func (k *kubePreview) doubtAboutServer(ctx context.Context) (string, error) {
	if k.apiRoot() == "/api/v1" {
		return "", nil
	}
	api := k.path.Group + "/" + k.path.Version
	service, err := k.get(ctx, "/apis/apiregistration.k8s.io/v1/apiservices/"+k.path.Version+"."+k.path.Group)
	switch {
	case err != nil:
		return "", err
	case service.ok() && at(service.object, "spec", "service") != nil:
		return brief(api) + " is an aggregated API, which may ignore it", nil
	case service.ok() && textAt(service.object, "kind") == "APIService", slices.Contains(builtInAPIs, api):
		return "", nil
	}
	definition, err := k.get(ctx, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/"+k.path.Resource+"."+k.path.Group)
	if err != nil {
		return "", err
	}
	if definition.ok() && slices.ContainsFunc(listAt(definition.object, "spec", "versions"), func(version any) bool {
		return textAt(version, "name") == k.path.Version && at(version, "served") == true
	}) {
		return "", nil
	}
	return brief(api) + " may be an aggregated API (to tell, the secret must be allowed to get apiservices)", nil
}
