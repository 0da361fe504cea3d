package preview

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"strings"
)

// maxKubeReply is above the 3 MiB that the API server accepts for one object.
const maxKubeReply = 4 << 20

// kubeReply is an answer of the API server, other than a 5xx or a 429, which count as errors.
type kubeReply struct {
	status   int
	object   object // nil unless the body is a JSON object within maxKubeReply
	warnings []string
}

func (r kubeReply) ok() bool { return r.status/100 == 2 && r.object != nil }

func (k *kubePreview) get(ctx context.Context, path string) (kubeReply, error) {
	return k.send(k.write.request(ctx, http.MethodGet, path, "", http.Header{"Accept": {"application/json"}}))
}

func (k *kubePreview) send(request *http.Request) (kubeReply, error) {
	action := fmt.Sprintf("preview by %s %s", request.Method, request.URL.EscapedPath())
	response, err := k.do(request)
	if err != nil {
		return kubeReply{}, fmt.Errorf("%s: %w", action, err)
	}
	defer response.Body.Close()
	body, cut, err := readUpTo(response.Body, maxKubeReply)
	if err != nil {
		return kubeReply{}, fmt.Errorf("%s: %w", action, err)
	}
	reply := kubeReply{status: response.StatusCode, warnings: response.Header.Values("Warning")}
	if !cut {
		reply.object = decode(body)
	}
	if reply.status >= 500 || reply.status == http.StatusTooManyRequests {
		return kubeReply{}, fmt.Errorf("%s: %s", action, k.explain(reply))
	}
	return reply, nil
}

// explain says what is wrong with a reply that is not ok.
func (k *kubePreview) explain(reply kubeReply) string {
	status := fmt.Sprintf("%d %s", reply.status, http.StatusText(reply.status))
	message := textAt(reply.object, "message")
	switch {
	case reply.status/100 == 2:
		return "the reply is not JSON, or is larger than 4 MiB"
	case message == "":
		return status
	case k.isSecret(): // a message may quote the whole object
		return status + " (the message is not shown: it may quote the Secret)"
	}
	return status + ": " + brief(message)
}

// apiRoot is the path of the write's group and version.
func (k *kubePreview) apiRoot() string {
	if k.path.Group == "" {
		return "/api/" + k.path.Version
	}
	return "/apis/" + k.path.Group + "/" + k.path.Version
}

// objectPath is the path of the named object of the write's resource.
func (k *kubePreview) objectPath(namespace, name string) string {
	if namespace == "" {
		return path.Join(k.apiRoot(), k.path.Resource, name)
	}
	return path.Join(k.apiRoot(), "namespaces", namespace, k.path.Resource, name)
}

// qualified is the write's resource as discovery lists it, such as "deployments/scale".
func (k *kubePreview) qualified() string {
	return strings.TrimSuffix(k.path.Resource+"/"+k.path.Subresource, "/")
}
