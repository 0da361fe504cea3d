package preview

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

// Declared rehearses a write with the dry run that a policy declares.
func (r *Rehearser) Declared(ctx context.Context, do Doer, w Write, query, header string) (DryRun, error) {
	declared, err := parseDeclaration(query, header)
	if err != nil {
		return DryRun{}, err
	}
	if why := declared.whyNoDryRun(w); why != "" {
		return impossible(why)
	}
	replaces := w.Method == http.MethodPut || w.Method == http.MethodDelete
	if earlier := r.Objects[pathKey(w.URL)]; earlier != nil && (earlier.Removed || !replaces) {
		return impossible(buildsOnPlan)
	}
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	response, err := declared.send(ctx, do, w)
	if err != nil {
		return DryRun{}, err
	}
	defer response.Body.Close()
	body, cut, err := readUpTo(response.Body, maxKubeReply)
	if err != nil {
		return DryRun{}, fmt.Errorf("read the dry run's reply: %w", err)
	}
	d := DryRun{Answer: Answer{response.StatusCode, response.Header, body}, Planned: response.StatusCode/100 == 2}
	switch {
	case cut:
		return impossible("its dry run's reply is larger than 4 MiB")
	case response.StatusCode/100 == 3: // a client takes it for success, so the write cannot just be left out
		return impossible("its dry run is answered with a redirect")
	case !d.Planned && r.changesPathTo(w.URL): // the server may reject it only for want of that change
		return impossible(buildsOnPlan)
	case d.Planned:
		d.Object = objectAfter(w, d.Answer)
	}
	var p page
	p.linef("%s %s", w.Method, brief(w.URL.String()))
	declared.show(&p, w, response.StatusCode, bytes.NewReader(body))
	d.Preview = p.preview(hashOf(d.Planned)) // the rest of a reply may be made up anew each time
	return d, nil
}

func pathKey(u *url.URL) ObjectKey { return ObjectKey{Origin: Origin(u), Name: u.Path} }

// changesPathTo reports whether the plan changes what is at a URL's path, or above it.
func (r *Rehearser) changesPathTo(u *url.URL) bool {
	for key := range r.Objects {
		if key.Origin == Origin(u) && strings.HasPrefix(u.Path+"/", key.Name+"/") {
			return true
		}
	}
	return false
}

// objectAfter takes the answer to a POST for the new state of its Location, and any other for that of the write's own path.
// It returns nil if no read is known to show the write.
func objectAfter(w Write, answer Answer) *Object {
	target := w.URL
	if w.Method == http.MethodPost {
		location, err := w.URL.Parse(answer.Header.Get("Location"))
		if err != nil || location.Path == w.URL.Path || Origin(location) != Origin(w.URL) {
			return nil
		}
		target = location
	}
	o := &Object{Key: pathKey(target)}
	switch {
	case target.RawQuery != "": // it may pick one of many objects at this path, so what a read would give is not known
	case w.Method == http.MethodDelete:
		o.Removed = true
	case len(answer.Body) > 0:
		o.Content, o.ContentType = answer.Body, answer.Header.Get("Content-Type")
	}
	return o
}
