package preview

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

func (k *kubePreview) showDryRun(ctx context.Context) (effect string, err error) {
	live, result, err := k.tryDryRun(ctx)
	switch {
	case err != nil:
		return "", err
	case result.status/100 != 2:
		return k.showRejection(result), nil
	case !result.ok():
		k.linef("The server accepts a dry run of this write to %s, but %s.", k.subject(), k.explain(result))
		k.showBody()
		return hashOf("accepted"), nil
	}

	var before object
	switch {
	case live.ok():
		before = live.object
		k.linef("Change %s (server-side dry run)", k.subject())
	case live.status == http.StatusNotFound:
		k.linef("Create %s (server-side dry run)", k.subject())
	default:
		k.linef("Write %s (server-side dry run). Only the result is shown, since the live object cannot be read: %s", k.subject(), k.explain(live))
	}
	if k.query.Has("dryRun") {
		k.linef("The request has a dryRun option of its own. This shows what it does without that.")
	}
	k.showWarnings(result)
	c := newChange(before, result.object, k.ignoresStatus(), k.isSecret())
	k.add(c.diff())
	return c.effect(), nil
}

func (k *kubePreview) showRejection(result kubeReply) (effect string) {
	k.linef("The server rejects a dry run of this write to %s: %s", k.subject(), k.explain(result))
	k.showBody()
	return hashOf("rejected", result.status)
}

func (k *kubePreview) showWarnings(result kubeReply) {
	if k.isSecret() { // a warning may quote it
		return
	}
	for _, warning := range result.warnings {
		k.linef("Warning: %s", brief(warning))
	}
}

func (k *kubePreview) ignoresStatus() bool {
	return k.path.Subresource == "scale" || k.hasStatus && k.path.Subresource != "status"
}

// tryDryRun reads the live object and sends the dry run. It starts again if the
// object moved on in between, or the diff would show someone else's change.
func (k *kubePreview) tryDryRun(ctx context.Context) (live, result kubeReply, err error) {
	live = kubeReply{status: http.StatusNotFound}
	for range 3 {
		if k.path.Name != "" {
			if live, err = k.get(ctx, k.write.URL.Path); err != nil {
				break
			}
		}
		result, err = k.send(k.dryRun(ctx))
		if !live.ok() || !result.ok() || textAt(live.object, "metadata", "resourceVersion") == textAt(result.object, "metadata", "resourceVersion") {
			break
		}
	}
	return live, result, err
}

// dryRun keeps only the parameters and headers that shape the result, so that
// none can turn the dry run into a real write. The body of a POST, PUT or PATCH has no options.
func (k *kubePreview) dryRun(ctx context.Context) *http.Request {
	query := k.pick("fieldManager", "fieldValidation", "force")
	query.Set("dryRun", "All")
	header := http.Header{"Accept": {"application/json"}}
	for _, name := range []string{"Content-Type", "Content-Encoding", "User-Agent"} { // the last is the default fieldManager
		if values := k.write.Header.Values(name); len(values) > 0 {
			header[name] = slices.Clone(values)
		}
	}
	return k.write.dryRunRequest(ctx, query.Encode(), header)
}

// pick returns the named parameters of the write.
func (k *kubePreview) pick(names ...string) url.Values {
	picked := url.Values{}
	for _, name := range names {
		if k.query.Has(name) {
			picked[name] = k.query[name]
		}
	}
	return picked
}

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

// whyNotThisRequest is the part of whyNoDryRun that needs no word from the server.
func (k *kubePreview) whyNotThisRequest() string {
	switch {
	case !slices.Contains([]string{http.MethodPost, http.MethodPut, http.MethodPatch}, k.write.Method) && !k.deletesObject():
		return "this method has none"
	case !slices.Contains(dryRunSubresources, k.path.Subresource) || k.isCore("bindings"):
		return "it is not known to hold for " + brief(k.qualified())
	case k.write.body().Size() > maxKubeReply:
		return "the body is larger than the API server accepts"
	}
	return ""
}

// whyNoDryRun says why the server might carry the write out despite
// dryRun=All, or returns "" where there is evidence that it will not.
func (k *kubePreview) whyNoDryRun(ctx context.Context) (string, error) {
	if reason := k.whyNotThisRequest(); reason != "" {
		return reason, nil
	}
	if reason, err := k.whyMayBeAggregated(ctx); reason != "" || err != nil {
		return reason, err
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

// whyMayBeAggregated rules out aggregated APIs, whose servers are free to ignore dryRun.
func (k *kubePreview) whyMayBeAggregated(ctx context.Context) (string, error) {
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
