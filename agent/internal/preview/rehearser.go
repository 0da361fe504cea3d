package preview

import (
	"net/http"
	"net/url"
)

// Rehearser sends the writes of one plan as dry runs, each in the light of those before it. One goroutine may use it at a time.
type Rehearser struct {
	// Objects are those that the plan has changed so far.
	Objects map[ObjectKey]*Object

	// hasStatus has the Kubernetes resources that are known to take dry runs, which spares a plan's later writes the discovery.
	hasStatus map[string]bool
}

// NewRehearser starts a plan that has changed nothing.
func NewRehearser() *Rehearser {
	return &Rehearser{Objects: map[ObjectKey]*Object{}, hasStatus: map[string]bool{}}
}

// Accept makes later dry runs build on this one.
func (r *Rehearser) Accept(d DryRun) {
	if d.Object != nil {
		r.Objects[d.Object.Key] = d.Object
	}
}

// ObjectKey names an object. Outside Kubernetes it has only an Origin, and a path as its Name.
type ObjectKey struct {
	Origin    string `json:"origin"`
	Group     string `json:"group,omitempty"`
	Resource  string `json:"resource,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// Origin is the part of a canonical URL that an ObjectKey has.
func Origin(u *url.URL) string { return u.Scheme + "://" + u.Host }

// Object is what a rehearsed write would leave.
type Object struct {
	Key     ObjectKey `json:"key"`
	Version string    `json:"version,omitempty"` // of the Kubernetes API that Content is in
	Created bool      `json:"created,omitempty"` // by the plan, so the server has no such object yet
	Removed bool      `json:"removed,omitempty"`
	// Content is nil if the object is removed, or if its new state is not known.
	Content     []byte `json:"content,omitempty"`
	ContentType string `json:"content_type,omitempty"`
}

// Answer is a whole HTTP reply.
type Answer struct {
	Status int         `json:"status"`
	Header http.Header `json:"headers"`
	Body   []byte      `json:"body"`
}

// DryRun is what came of rehearsing one write.
type DryRun struct {
	Preview
	// Impossible says why no dry run can stand in for the write. Nothing else is then set.
	Impossible string `json:"impossible,omitempty"`
	// Answer is for the client that made the write.
	Answer Answer `json:"answer"`
	// Planned is false for a write that the server rejects, and for one that was itself only a dry run.
	Planned bool `json:"planned"`
	// Object is nil if the write changes none, not even in its bookkeeping.
	Object *Object `json:"object,omitempty"`
	// Unchanged is set if there is no difference to show, and Idle if there is none at all.
	Unchanged bool `json:"unchanged,omitempty"`
	Idle      bool `json:"idle,omitempty"`
	// Builds is set if the result depends on an earlier write of the plan.
	Builds bool `json:"builds,omitempty"`
	// Minor is set for a tool's record of its own work, which is shown last.
	Minor bool `json:"minor,omitempty"`
}

const buildsOnPlan = "it builds on a change that the server does not have yet"

func impossible(why string) (DryRun, error) { return DryRun{Impossible: why}, nil }

// JSONAnswer is a reply with a JSON body.
func JSONAnswer(status int, body []byte) Answer {
	return Answer{Status: status, Header: http.Header{"Content-Type": {"application/json"}}, Body: body}
}
