package preview

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
)

// Declared rehearses a write with the dry run that a policy declares. The answer to a PUT or PATCH is
// taken for the new state of what is at its path, and the answer to a POST for that of its Location.
func (r *Rehearser) Declared(ctx context.Context, do Doer, w Write, query, header string) (DryRun, error) {
	declared, err := parseDeclaration(query, header)
	if err != nil {
		return DryRun{}, err
	}
	if why := declared.whyNoDryRun(w); why != "" {
		return impossible(why)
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
	if cut {
		return impossible("its dry run's reply is larger than 4 MiB")
	}
	d := DryRun{Answer: Answer{response.StatusCode, response.Header, body}, Planned: response.StatusCode/100 == 2}
	var p page
	p.linef("%s %s", w.Method, brief(w.URL.String()))
	declared.show(&p, w, response.StatusCode, bytes.NewReader(body))
	d.Preview = p.preview(hashOf(d.Planned)) // the rest of a reply may be made up anew each time
	target := w.URL
	if w.Method == http.MethodPost {
		if target, err = w.URL.Parse(response.Header.Get("Location")); err != nil || target.Path == w.URL.Path {
			return d, nil //nolint:nilerr // without a Location, no read is known to show the write
		}
	}
	if d.Planned && Origin(target) == Origin(w.URL) {
		d.Object = &Object{Key: ObjectKey{Origin: Origin(target), Name: target.Path}, Removed: w.Method == http.MethodDelete}
		if !d.Object.Removed && len(body) > 0 {
			d.Object.Content, d.Object.ContentType = body, response.Header.Get("Content-Type")
		}
	}
	return d, nil
}
