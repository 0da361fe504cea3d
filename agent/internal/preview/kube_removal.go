package preview

import (
	"context"
	"net/http"
	"slices"
)

// Removals are previewed from GETs alone. The API server ignores the dryRun in
// the query of a DELETE that has a body.

// maxRemovalDiffs is how many objects of a collection are shown in full.
const maxRemovalDiffs = 10

func (k *kubePreview) showRemoval(ctx context.Context, verb string) (effect string, err error) {
	live, err := k.get(ctx, k.objectPath(k.path.Namespace, k.path.Name))
	if err != nil {
		return "", err
	}
	k.introduceRemoval(verb + " " + k.subject())
	if !live.ok() {
		k.linef("The live object cannot be read: %s", k.explain(live))
		return hashOf("unread", live.status), nil
	}
	// The uid is part of the effect, so that an approval does not cover a new object of the same name.
	uid := textAt(live.object, "metadata", "uid")
	c := newChange(live.object, nil, true, k.isSecret())
	k.add(c.diff())
	return hashOf(uid, c.effect()), nil
}

func (k *kubePreview) showCollectionRemoval(ctx context.Context) (effect string, err error) {
	namesOnly := http.Header{"Accept": {"application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1, application/json"}}
	selectors := k.pick("labelSelector", "fieldSelector").Encode()
	list, err := k.send(k.write.request(ctx, http.MethodGet, k.objectPath(k.path.Namespace, ""), selectors, namesOnly))
	if err != nil {
		return "", err
	}
	if !list.ok() {
		k.introduceRemoval("Delete all matching " + k.subject())
		k.linef("The objects cannot be listed: %s", k.explain(list))
		return hashOf("unread", list.status), nil
	}
	items := listAt(list.object, "items")
	k.introduceRemoval("Delete all matching " + k.subject() + ": " + count(len(items), "object"))
	var identities []string
	for _, item := range items {
		name := textAt(item, "metadata", "name")
		k.linef("  %s", brief(name))
		identities = append(identities, name+" "+textAt(item, "metadata", "uid"))
	}
	if len(items) > maxRemovalDiffs {
		k.linef("[only the first %d are shown in full]", maxRemovalDiffs)
	}
	for _, item := range items[:min(len(items), maxRemovalDiffs)] {
		live, err := k.get(ctx, k.objectPath(textAt(item, "metadata", "namespace"), textAt(item, "metadata", "name")))
		if err != nil {
			return "", err
		}
		if live.ok() {
			k.add(newChange(live.object, nil, true, k.isSecret()).diff())
		} else {
			k.linef("[one object is not shown: %s]", k.explain(live))
		}
	}
	slices.Sort(identities)
	return hashOf(identities), nil
}

func (k *kubePreview) introduceRemoval(headline string) {
	k.linef("%s", headline)
	k.linef("This is read from the live state, with no dry run: the server may still refuse it.")
	k.explainCascade()
	k.showOptions()
}

func (k *kubePreview) explainCascade() {
	switch k.path.Resource {
	case "namespaces":
		k.linef("Everything in a namespace is deleted with it.")
	case "customresourcedefinitions":
		k.linef("Every object of a kind is deleted with its definition.")
	default:
		k.linef("What an object owns is deleted with it, unless the options orphan it.")
	}
}
