package protocol

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// KubernetesPath is a path as the API server reads it. Resource is empty where
// it names no objects.
type KubernetesPath struct {
	Prefix      string // what a proxy in front of the API server puts before /api or /apis
	Group       string
	Version     string
	Verb        string // "watch" or "proxy", in the legacy paths that spell one out
	Namespace   string
	Resource    string
	Name        string
	Subresource string
	Rest        string // what follows the subresource
	discovery   bool
}

// ParseKubernetesPath reads an escaped path. Like the API server, it unescapes
// before it splits.
func ParseKubernetesPath(escaped string) (KubernetesPath, error) {
	path, err := url.PathUnescape(escaped)
	if err != nil {
		return KubernetesPath{}, errors.New("the path has a bad escape (write % as %25)")
	}
	parts := strings.Split(strings.Trim(path, "/"), "/")
	if slices.Contains(parts, "..") || slices.Contains(parts, ".") {
		return KubernetesPath{}, errors.New("the path has an escaped dot segment (write the path that is meant)")
	}
	if parts[0] == "openapi" || len(parts) == 1 && parts[0] == "version" {
		return KubernetesPath{discovery: true}, nil
	}
	root := slices.IndexFunc(parts, func(s string) bool { return oneOf(s, "api", "apis") })
	if root < 0 {
		return KubernetesPath{}, nil
	}
	p := KubernetesPath{Prefix: strings.Join(parts[:root], "/")}
	if rest := p.take(parts[root:]); slices.Contains(parts[:len(parts)-len(rest)], "") {
		return KubernetesPath{}, errors.New("the path has an empty segment (remove the doubled slash)")
	}
	p.discovery = root == 0 && p.Verb == "" && p.Resource == ""
	return p, nil
}

// take fills p from the segments that start at "api" or "apis", and returns those left over.
func (p *KubernetesPath) take(parts []string) []string {
	next := func() (part string) {
		if len(parts) > 0 {
			part, parts = parts[0], parts[1:]
		}
		return part
	}
	if oneOf(next(), "apis") {
		p.Group = next()
	}
	p.Version = next()
	if len(parts) > 0 && oneOf(parts[0], "watch", "proxy") {
		p.Verb = strings.ToLower(next())
	}
	if len(parts) > 2 && oneOf(parts[0], "namespaces") && !oneOf(parts[2], "status", "finalize") {
		p.Namespace, parts = parts[1], parts[2:]
	}
	p.Resource, p.Name, p.Subresource = strings.ToLower(next()), next(), strings.ToLower(next())
	p.Rest = strings.Join(parts, "/")
	return parts
}

// Connects reports whether the path leads past the API server, into a pod, service or node.
func (p KubernetesPath) Connects() bool {
	return p.Verb == "proxy" || oneOf(p.Subresource, "exec", "attach", "portforward", "proxy")
}

// Credential returns the segment by which a write to the path mints a credential, if any.
func (p KubernetesPath) Credential() string {
	switch {
	case p.Resource == "serviceaccounts" && p.Subresource == "token":
		return p.Subresource
	case oneOf(p.Resource, "certificatesigningrequests", "podcertificaterequests"):
		return p.Resource
	}
	return ""
}

// asksAboutSelf reports whether a POST to the path only asks who the caller is or what it may do.
func (p KubernetesPath) asksAboutSelf() bool {
	if p.Prefix != "" || p.Verb != "" || p.Namespace != "" || p.Name != "" {
		return false
	}
	return oneOf(p.Resource+"."+p.Group,
		"selfsubjectaccessreviews.authorization.k8s.io",
		"selfsubjectrulesreviews.authorization.k8s.io",
		"selfsubjectreviews.authentication.k8s.io")
}

func classifyKubernetes(r Request) (Operation, error) {
	for name := range r.Header {
		if strings.HasPrefix(strings.ToLower(name), "impersonate-") {
			return Operation{}, fmt.Errorf("%s would act as someone else (drop --as, and grant a secret for that identity)", name)
		}
	}
	p, err := ParseKubernetesPath(r.Path)
	if err != nil {
		return Operation{}, err
	}
	if r.Method == "POST" && p.asksAboutSelf() {
		return Operation{Discovery: true}, nil
	}
	op := Operation{
		Write:     !r.hasSafeMethod() || p.Connects(),
		Opaque:    p.Connects() && oneOf(r.Upgrade, "websocket", "spdy/3.1"),
		Discovery: r.hasSafeMethod() && p.discovery,
	}
	switch {
	case p.Resource == "secrets" || p.Subresource == "secrets":
		op.MustName = "secrets"
	case op.Write:
		op.MustName = p.Credential()
	}
	return op, nil
}

// oneOf ignores case, in case something in front of the server does.
func oneOf(s string, choices ...string) bool {
	return slices.ContainsFunc(choices, func(choice string) bool { return strings.EqualFold(s, choice) })
}
