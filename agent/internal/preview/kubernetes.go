package preview

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/hutch/hutch/internal/protocol"
)

// Kubernetes shows w as a diff against the live object. Besides GETs it sends
// only w itself with dryRun=All, where that is known to hold, and never a
// DELETE or an eviction. An error means that the server could not be asked; a
// write that it would reject is a Preview that says so.
func Kubernetes(ctx context.Context, do Doer, w Write) (Preview, error) {
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	k := &kubePreview{do: do, write: w}
	effect, err := k.show(ctx)
	if err != nil {
		return Preview{}, err
	}
	return k.preview(effect), nil
}

// kubePreview holds the state of one write's preview while it is being written.
type kubePreview struct {
	page
	do        Doer
	write     Write
	path      protocol.KubernetesPath
	query     url.Values
	hasStatus bool // the resource keeps its status behind a subresource
}

// parse reads the write's URL. It says why that cannot be previewed, or returns "".
func (k *kubePreview) parse() string {
	var pathErr, queryErr error
	k.path, pathErr = protocol.ParseKubernetesPath(k.write.URL.EscapedPath())
	k.query, queryErr = url.ParseQuery(k.write.URL.RawQuery)
	switch {
	case errors.Join(pathErr, queryErr) != nil:
		return "the URL has two readings"
	case k.path.Connects():
		return ""
	case k.path.Credential() != "" && k.write.Method != http.MethodDelete:
		return "this call can issue a credential"
	case k.path.Resource == "" || k.path.Prefix != "" || k.path.Verb != "" || k.path.Rest != "":
		return "the path is not that of an object in the Kubernetes API"
	}
	return ""
}

func (k *kubePreview) show(ctx context.Context) (effect string, err error) {
	switch unfit := k.parse(); {
	case unfit != "":
		return k.showWithoutDryRun(unfit)
	case k.path.Connects():
		k.showConnection()
		return "", nil
	case k.write.Method == http.MethodDelete && k.path.Name == "":
		return k.showCollectionRemoval(ctx)
	case k.deletesObject():
		return k.showRemoval(ctx, "Delete")
	case k.write.Method == http.MethodPost && k.isCore("pods") && k.path.Subresource == "eviction":
		return k.showRemoval(ctx, "Evict")
	}
	reason, err := k.whyNoDryRun(ctx)
	if err != nil {
		return "", err
	}
	if reason != "" {
		return k.showWithoutDryRun(reason)
	}
	return k.showDryRun(ctx)
}

func (k *kubePreview) isCore(resource string) bool {
	return k.path.Group == "" && k.path.Resource == resource
}

func (k *kubePreview) deletesObject() bool {
	return k.write.Method == http.MethodDelete && k.path.Name != "" && k.path.Subresource == ""
}

func (k *kubePreview) isSecret() bool { return k.isCore("secrets") }

// subject names what is written to, as in "deployments.apps/web in namespace shop".
func (k *kubePreview) subject() string {
	subject := strings.TrimSuffix(k.path.Resource+"."+k.path.Group, ".")
	subject = strings.TrimRight(subject+"/"+k.path.Name+"/"+k.path.Subresource, "/")
	if k.path.Namespace != "" {
		subject += " in namespace " + k.path.Namespace
	}
	return brief(subject)
}

func (k *kubePreview) showWithoutDryRun(reason string) (effect string, err error) {
	k.linef("No dry run was sent: %s.", reason)
	k.showBody()
	return "", nil
}

func (k *kubePreview) showBody() {
	if k.isSecret() && k.write.Method != http.MethodDelete {
		k.linef("[the body of %d bytes is not shown: it holds a Secret's values]", k.write.body().Size())
		return
	}
	k.linef("Body:")
	body, cut, err := readUpTo(k.write.body(), maxParsedBody)
	if fields, ok := describeProtobuf(body); ok && !cut && err == nil {
		k.quote(fields)
		return
	}
	k.quote(describeBody(k.write, maxShownBody))
}

func (k *kubePreview) showConnection() {
	k.linef("Connect to %s. There is no dry run for this, and what follows an upgrade is not seen.", k.subject())
	if command := k.query["command"]; len(command) > 0 {
		for i, word := range command {
			command[i] = quoteIfOdd(word)
		}
		k.linef("Command: %s", strings.Join(command, " "))
		k.query.Del("command")
	}
	if k.path.Rest != "" {
		k.linef("Path: /%s", brief(k.path.Rest))
	}
	k.showOptions()
}

// showOptions shows all that the request says besides its path.
func (k *kubePreview) showOptions() {
	if len(k.query) > 0 {
		k.linef("Options: %s", k.query.Encode())
	}
	if k.write.body().Size() > 0 {
		k.showBody()
	}
}
