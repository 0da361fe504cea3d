package plan

import (
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/hutch/hutch/agent/internal/preview"
	"github.com/hutch/hutch/internal/protocol"
)

// maxList is the size up to which a list is rewritten to show a plan's changes.
const maxList = 8 << 20

// ErrCannotShow means that only the server can answer a read, once it has the plan's writes.
var ErrCannotShow = errors.New("a rehearsal cannot answer this read")

// Read is a GET on which a plan's writes bear.
type Read struct {
	changed []*preview.Object
	path    protocol.KubernetesPath
	query   url.Values
	isList  bool
	opaque  bool // it cannot be shown
}

// ReadOf returns nil if none of the draft's writes bears on a GET of the URL.
func (d Draft) ReadOf(target *url.URL) *Read {
	objects, origin := d.Rehearser().Objects, preview.Origin(target)
	if o := objects[preview.ObjectKey{Origin: origin, Name: target.Path}]; o != nil {
		return &Read{changed: []*preview.Object{o}, opaque: target.RawQuery != "" || o.Content == nil && !o.Removed}
	}
	path, err := protocol.ParseKubernetesPath(target.EscapedPath())
	if err != nil || path.Resource == "" || path.Prefix != "" {
		return nil
	}
	r := &Read{path: path, query: target.Query(), isList: path.Name == ""}
	for key, o := range objects {
		inNamespace := key.Namespace == path.Namespace || r.isList && path.Namespace == ""
		if key.Origin == origin && key.Group == path.Group && key.Resource == path.Resource && inNamespace && (r.isList || key.Name == path.Name) {
			r.changed = append(r.changed, o)
			r.opaque = r.opaque || !o.Removed && (o.Content == nil || o.Version != path.Version)
		}
	}
	if r.changed == nil {
		return nil
	}
	watches := path.Verb != "" || r.query.Has("watch") && !slices.Contains([]string{"false", "0"}, r.query.Get("watch"))
	r.opaque = r.opaque || watches || path.Subresource != ""
	return r
}

// CanShow reports whether Show is worth trying.
func (r *Read) CanShow() bool { return !r.opaque }

// IsList reports whether Show needs the server's reply as plain JSON.
func (r *Read) IsList() bool { return r.isList }

// Show turns the body of the server's reply into the answer that it would give after the plan's writes.
func (r *Read) Show(live io.Reader) (preview.Answer, error) {
	if r.isList {
		return r.showList(live)
	}
	o := r.changed[0]
	if o.Removed {
		return o.NotFound(), nil
	}
	return preview.Answer{Status: http.StatusOK, Header: http.Header{"Content-Type": {o.ContentType}}, Body: o.Content}, nil
}

// list is a Kubernetes list, whose items are decoded only as far as is needed.
type list struct {
	Kind       string `json:"kind"`
	APIVersion string `json:"apiVersion"`
	Metadata   struct {
		ResourceVersion string `json:"resourceVersion,omitempty"`
		Continue        string `json:"continue,omitempty"`
	} `json:"metadata"`
	Items []json.RawMessage `json:"items"`
}

type metadata struct {
	Name      string            `json:"name"`
	Namespace string            `json:"namespace"`
	Labels    map[string]string `json:"labels"`
}

func metadataOf(item []byte) metadata {
	var o struct {
		Metadata metadata `json:"metadata"`
	}
	_ = json.Unmarshal(item, &o) // what cannot be read matches nothing
	return o.Metadata
}

// showList takes the changed objects out of each page, and puts those that match into the last.
func (r *Read) showList(live io.Reader) (preview.Answer, error) {
	var page list
	labels, labelsErr := parseSelector(r.query.Get("labelSelector"))
	fields, fieldsErr := parseSelector(r.query.Get("fieldSelector"))
	if errors.Join(labelsErr, fieldsErr, json.NewDecoder(io.LimitReader(live, maxList)).Decode(&page)) != nil {
		return preview.Answer{}, ErrCannotShow
	}
	place := func(namespace, name string) string { return namespace + "/" + name }
	changed, items := map[string]bool{}, map[string]json.RawMessage{}
	for _, o := range r.changed {
		changed[place(o.Key.Namespace, o.Key.Name)] = true
		if !o.Removed && page.Metadata.Continue == "" && labels.matches(labelsOf(o.Content)) && fields.matches(fieldsOf(o.Content)) {
			items[place(o.Key.Namespace, o.Key.Name)] = o.Content
		}
	}
	for _, item := range page.Items {
		if m := metadataOf(item); !changed[place(m.Namespace, m.Name)] {
			items[place(m.Namespace, m.Name)] = item
		}
	}
	page.Items = make([]json.RawMessage, 0, len(items))
	for _, at := range slices.Sorted(maps.Keys(items)) {
		page.Items = append(page.Items, items[at])
	}
	body, err := json.Marshal(page)
	return preview.JSONAnswer(http.StatusOK, body), err
}
