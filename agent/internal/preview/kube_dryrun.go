package preview

import (
	"context"
	"net/http"
	"net/url"
	"slices"
)

func (k *kubePreview) showDryRun(ctx context.Context) (effect string, err error) {
	live, result, err := k.rehearse(ctx)
	switch {
	case err != nil:
		return "", err
	case result.status/100 != 2:
		k.linef("The server rejects a dry run of this write to %s: %s", k.subject(), k.explain(result))
		k.showBody()
		return hashOf("rejected", result.status), nil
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
	if !k.isSecret() {
		for _, warning := range result.warnings {
			k.linef("Warning: %s", brief(warning))
		}
	}
	ignoresStatus := k.path.Subresource == "scale" || k.hasStatus && k.path.Subresource != "status"
	c := newChange(before, result.object, ignoresStatus, k.isSecret())
	k.add(c.diff())
	return c.effect(), nil
}

// rehearse reads the live object and sends the dry run. It starts again if the
// object moved on in between, or the diff would show someone else's change.
func (k *kubePreview) rehearse(ctx context.Context) (live, result kubeReply, err error) {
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
// none can turn it into the real thing. The body of a POST, PUT or PATCH has no options.
func (k *kubePreview) dryRun(ctx context.Context) *http.Request {
	query := k.pick("fieldManager", "fieldValidation", "force")
	query.Set("dryRun", "All")
	header := http.Header{"Accept": {"application/json"}}
	for _, name := range []string{"Content-Type", "Content-Encoding", "User-Agent"} { // the last is the default fieldManager
		if values := k.write.Header.Values(name); len(values) > 0 {
			header[name] = slices.Clone(values)
		}
	}
	return k.write.rehearsal(ctx, query.Encode(), header)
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
