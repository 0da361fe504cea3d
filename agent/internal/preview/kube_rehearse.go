package preview

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// Kubernetes rehearses a write to an API server. An error means that the server could not be asked.
func (r *Rehearser) Kubernetes(ctx context.Context, do Doer, w Write) (DryRun, error) {
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	k := &kubeRehearsal{kubePreview: kubePreview{do: do, write: w}, plan: r}
	if why, err := k.whyImpossible(ctx); why != "" || err != nil {
		return DryRun{Impossible: why}, err
	}
	if w.Method == http.MethodDelete {
		return k.remove(ctx)
	}
	return k.store(ctx)
}

// kubeRehearsal holds the state of one write while it is rehearsed.
type kubeRehearsal struct {
	kubePreview
	plan    *Rehearser
	sent    sentObject
	key     ObjectKey
	earlier *Object // as the plan has left it; nil if the plan has not changed it
}

// unconditionalGroups are the API groups whose objects can be replaced without naming their resourceVersion.
var unconditionalGroups = []string{"", "apps", "autoscaling", "batch", "networking.k8s.io", "rbac.authorization.k8s.io"}

// whyImpossible also reads the write into k.
func (k *kubeRehearsal) whyImpossible(ctx context.Context) (string, error) {
	if why := k.parse(); why != "" {
		return why, nil
	}
	k.sent = readSentObject(k.write)
	k.key = ObjectKey{Origin(k.write.URL), k.path.Group, k.path.Resource, k.path.Namespace, cmp.Or(k.path.Name, k.sent.name)}
	k.earlier = k.plan.Objects[k.key]
	namespace := k.plan.Objects[ObjectKey{Origin: k.key.Origin, Resource: "namespaces", Name: k.path.Namespace}]
	switch creates := k.write.Method == http.MethodPost; {
	case k.path.Connects():
		return "it leads past the API server", nil
	case k.query.Has("dryRun") && (!slices.Equal(k.query["dryRun"], []string{"All"}) || k.write.Method == http.MethodDelete):
		return "it has a dryRun option that the server may not honour", nil
	case creates != (k.path.Name == ""):
		return "it is not a plain write to one object", nil
	case k.write.Method == http.MethodDelete && !k.sent.read:
		return "its options cannot be read", nil
	case k.key.Name == "":
		return "the name of its object is not known beforehand", nil
	case namespace != nil && namespace.Removed:
		return "the plan deletes its namespace", nil
	case k.earlier != nil && !k.canBuildOnEarlier():
		return buildsOnPlan, nil
	}
	resource := k.key.Origin + k.apiRoot() + "/" + k.qualified()
	var known bool
	if k.hasStatus, known = k.plan.hasStatus[resource]; known {
		return k.whyNotThisRequest(), nil
	}
	why, err := k.whyNoDryRun(ctx)
	if why == "" && err == nil {
		k.plan.hasStatus[resource] = k.hasStatus
	}
	return why, err
}

// canBuildOnEarlier reports whether the write's result does not depend on what the server would have stored for the earlier one.
func (k *kubeRehearsal) canBuildOnEarlier() bool {
	if k.earlier.Content == nil || k.earlier.Version != k.path.Version || k.path.Subresource != "" {
		return false
	}
	// A resourceVersion that the client has seen would be out of date by the time that this write is sent.
	replaces := k.write.Method == http.MethodPut && k.sent.read && k.sent.resourceVersion == "" && slices.Contains(unconditionalGroups, k.path.Group)
	return replaces || k.write.Method == http.MethodDelete
}

func (k *kubeRehearsal) isPlanned() bool { return k.earlier != nil && k.earlier.Created }

// store rehearses a POST, PUT or PATCH.
func (k *kubeRehearsal) store(ctx context.Context) (DryRun, error) {
	live, result, err := k.sendDryRun(ctx)
	if err != nil {
		return DryRun{}, err
	}
	isNew := live.status == http.StatusNotFound
	checked, missing := "server-side dry run", k.missingButPlanned(result)
	switch {
	case missing != "" && (!isNew || k.sent.whole == nil):
		return impossible("the server cannot check it before " + missing + " exists")
	case missing != "":
		result = kubeReply{status: http.StatusCreated, object: k.sent.inNamespace(k.path.Namespace)}
		checked = "as it is sent: the server cannot check it before " + missing + " exists"
	case result.status/100 != 2:
		return k.rejected(result)
	case !result.ok() || !isNew && !live.ok():
		return impossible("the server's answer cannot be read")
	}
	if k.isPlanned() {
		result.status = http.StatusOK
	}
	d := DryRun{Planned: !k.query.Has("dryRun"), Builds: k.earlier != nil || missing != ""}
	d.Answer, d.Minor = answerOf(result, isNew), isHelmRelease(result.object)
	d.Idle = k.earlier == nil && !isNew && reflect.DeepEqual(live.object, result.object)
	if !d.Idle {
		if d.Object, err = k.stored(ctx, result.object, d.Answer.Body, isNew); err != nil {
			return DryRun{}, err
		}
	}
	if isNew {
		live.object = nil
	}
	d.Preview, d.Unchanged = k.showChange(live.object, result, checked)
	return d, nil
}

// sendDryRun tries the replacement of an object that only the plan has as its creation.
func (k *kubeRehearsal) sendDryRun(ctx context.Context) (live, result kubeReply, err error) {
	if !k.isPlanned() {
		return k.tryDryRun(ctx)
	}
	request := k.dryRun(ctx)
	request.Method, request.URL.Path, request.URL.RawPath = http.MethodPost, k.objectPath(k.path.Namespace, ""), ""
	result, err = k.send(request)
	if result.ok() && textAt(result.object, "metadata", "name") != k.key.Name {
		refusal := kubeStatus(http.StatusBadRequest, "BadRequest", "the object's name is not the one in the URL")
		result = kubeReply{status: http.StatusBadRequest, object: refusal}
	}
	return kubeReply{status: http.StatusNotFound}, result, err
}

// missingButPlanned names an object for want of which the server rejects a write, if the plan creates it.
func (k *kubeRehearsal) missingButPlanned(result kubeReply) (first string) {
	if result.status/100 == 2 {
		return ""
	}
	message := textAt(result.object, "message")
	for key, o := range k.plan.Objects {
		nearby := key.Origin == k.key.Origin && (key.Namespace == "" || key.Namespace == k.key.Namespace)
		if !o.Created || !nearby || !k.saysIsMissing(message, key) {
			continue
		}
		if name := brief(key.Resource + "/" + key.Name); first == "" || name < first {
			first = name
		}
	}
	return first
}

// saysIsMissing reports whether the server's message says that this very object is not found, and not one of another kind with its name.
func (k *kubeRehearsal) saysIsMissing(message string, key ObjectKey) bool {
	says := func(kind string) bool {
		return strings.Contains(message, kind+" "+strconv.Quote(key.Name)+" not found")
	}
	const rbac = "rbac.authorization.k8s.io"
	// A binding's role is reported under the binding's own resource.
	if k.path.Group == rbac && strings.HasSuffix(k.path.Resource, "bindings") && key.Group == rbac && strings.HasSuffix(key.Resource, "roles") {
		return says("")
	}
	return says(key.Resource) || says(key.Resource+"."+key.Group) || says(strings.TrimSuffix(key.Resource, "s"))
}

// stored is the object after the write, given the server's answer to it.
func (k *kubeRehearsal) stored(ctx context.Context, result object, encoded []byte, isNew bool) (*Object, error) {
	o := &Object{Key: k.key, Version: k.path.Version, Created: isNew, Content: encoded, ContentType: "application/json"}
	if k.path.Subresource != "scale" {
		return o, nil
	}
	o.Content = nil
	if k.path.Group != "apps" { // other kinds keep their scale in fields of their own choice
		return o, nil
	}
	scaled, err := k.get(ctx, k.objectPath(k.path.Namespace, k.path.Name))
	if spec := objectAt(scaled.object, "spec"); scaled.ok() && spec != nil {
		spec["replicas"] = cmp.Or(at(result, "spec", "replicas"), any(0))
		o.Content = encode(scaled.object)
	}
	return o, err
}

func (k *kubeRehearsal) showChange(live object, result kubeReply, checked string) (_ Preview, unchanged bool) {
	// The effect is taken against the live object, since an earlier dry run's result has values that the server makes up each time.
	c := newChange(clone(live), clone(result.object), k.ignoresStatus(), k.isSecret())
	effect, verb := c.effect(), "Change"
	if k.earlier != nil {
		c = newChange(decode(k.earlier.Content), result.object, k.ignoresStatus(), k.isSecret())
	} else if live == nil {
		verb = "Create"
	}
	k.path.Name = k.key.Name
	k.linef("%s %s (%s)", verb, k.subject(), checked)
	k.showWarnings(result)
	diff := c.diff()
	k.add(diff)
	return k.preview(effect), diff == nothingChanges
}

// remove rehearses a DELETE. Its dry run has no body, because with one the server would ignore the query.
func (k *kubeRehearsal) remove(ctx context.Context) (d DryRun, err error) {
	path := k.objectPath(k.path.Namespace, k.path.Name)
	live, result := kubeReply{}, kubeReply{status: http.StatusOK, object: kubeStatus(http.StatusOK, "", "")}
	if !k.isPlanned() {
		if live, err = k.get(ctx, path); err == nil {
			result, err = k.send(k.write.request(ctx, http.MethodDelete, path, "dryRun=All", http.Header{"Accept": {"application/json"}}))
		}
	}
	switch {
	case err != nil:
		return d, err
	case result.status/100 != 2:
		return k.rejected(result)
	case !result.ok() || !k.isPlanned() && !live.ok():
		return impossible("the server's answer cannot be read")
	}
	d = DryRun{Answer: answerOf(result, false), Planned: !k.sent.dryRun, Builds: k.earlier != nil}
	d.Object = &Object{Key: k.key, Version: k.path.Version, Removed: true}
	d.Minor = isHelmRelease(live.object)
	uid := textAt(live.object, "metadata", "uid")
	c := newChange(live.object, nil, true, k.isSecret())
	effect := hashOf(uid, c.effect())
	if k.earlier != nil {
		c = newChange(decode(k.earlier.Content), nil, true, k.isSecret())
	}
	k.linef("Delete %s", k.subject())
	k.explainCascade()
	k.showOptions()
	k.add(c.diff())
	d.Preview = k.preview(effect)
	return d, nil
}

func (k *kubeRehearsal) rejected(result kubeReply) (DryRun, error) {
	if result.object == nil || strings.Contains(textAt(result.object, "message"), "does not support dry run") {
		return impossible("the server takes none: " + k.explain(result))
	}
	effect := k.showRejection(result)
	return DryRun{Preview: k.preview(effect), Answer: answerOf(result, false), Builds: k.earlier != nil}, nil
}

// answerOf leaves out the uid of a new object. The real one will differ, so no later write may refer to it.
func answerOf(result kubeReply, isNew bool) Answer {
	shown := result.object
	if isNew {
		shown = clone(shown)
		delete(objectAt(shown, "metadata"), "uid")
	}
	answer := JSONAnswer(result.status, encode(shown))
	if len(result.warnings) > 0 {
		answer.Header["Warning"] = result.warnings
	}
	return answer
}

func isHelmRelease(o object) bool {
	return textAt(o, "kind") == "Secret" && textAt(o, "type") == "helm.sh/release.v1"
}

func kubeStatus(code int, reason, message string) object {
	status := "Failure"
	if code == http.StatusOK {
		status = "Success"
	}
	return object{"kind": "Status", "apiVersion": "v1", "status": status, "reason": reason, "message": message, "code": code}
}

// NotFound is the answer to a read of an object that the plan removes.
func (o *Object) NotFound() Answer {
	message := strings.TrimSpace(fmt.Sprintf("%s %q not found", o.Key.Resource, o.Key.Name))
	return JSONAnswer(http.StatusNotFound, encode(kubeStatus(http.StatusNotFound, "NotFound", message)))
}
