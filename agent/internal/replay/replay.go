// Package replay judges requests that are not sent, to try out a policy.
package replay

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/grant"
)

// Checker holds the task's grants and the policy that requests are judged by. One of the two may be nil, and so may Preapproved.
type Checker struct{ Task, Policy, Preapproved *grant.Set }

// Request may also have a ws, wss, tcp or mqtt URL, or be infer, source or image with a name in place of the URL.
type Request struct {
	Method, URL string
	Header      http.Header
	Body        []byte
}

// Result is a verdict as hutch policy test prints it.
type Result struct {
	Method    string `json:"method"`
	URL       string `json:"url"`
	Verdict   string `json:"verdict"`
	Rule      string `json:"rule,omitempty"`
	Reason    string `json:"reason,omitempty"`
	Secret    string `json:"secret,omitempty"`
	Approvers *int   `json:"approvers,omitempty"`
	Grant     string `json:"grant,omitempty"`
	// Auto is the line whose bounds approve the write, if each of Limits has room. Approvers is then what it needs if one has none.
	Auto   string   `json:"auto,omitempty"`
	Limits []string `json:"limits,omitempty"`
	Missed string   `json:"missed,omitempty"` // the bound that it is outside

	bounds *grant.Bounds
}

func (r Request) canonical() (*grant.Request, error) {
	if hostPort, raw := strings.CutPrefix(r.URL, "tcp://"); raw {
		host, port, err := grant.SplitHost(hostPort)
		if err != nil {
			return nil, err
		}
		return grant.Connection(host, port)
	}
	header := http.Header{}
	maps.Copy(header, r.Header)
	if rest, upgrade := strings.CutPrefix(r.URL, "ws"); upgrade {
		r.URL, header["Connection"], header["Upgrade"] = "http"+rest, []string{"Upgrade"}, []string{"websocket"}
	}
	canonical, err := grant.Canonical(r.Method, r.URL, header)
	if err == nil {
		canonical.Body, canonical.BodyCut = r.Body[:min(len(r.Body), grant.InspectLimit)], len(r.Body) > grant.InspectLimit
		canonical.Whole = bytes.NewReader(r.Body)
	}
	return canonical, err
}

// sides returns the two sets to judge by. To ask a policy alone, the task is given the policy's own lines as its grants.
func (c Checker) sides() (task, policy *grant.Set) { return cmp.Or(c.Task, c.Policy), c.Policy }

// Judge gives the gate's verdict.
func (c Checker) Judge(r Request) Result {
	task, policy := c.sides()
	switch key := strings.ToLower(strings.TrimSuffix(r.Method, ":")); key {
	case "infer":
		return c.resultOf(key, r.URL, grant.JudgeNamed(task, policy, grant.Rule{Infer: r.URL}))
	case "source":
		return c.resultOf(key, r.URL, grant.JudgeNamed(task, policy, grant.Rule{Source: r.URL}))
	case "image":
		return c.resultOf(key, r.URL, grant.JudgeNamed(task, policy, grant.Rule{Image: r.URL}))
	}
	canonical, err := r.canonical()
	if err != nil {
		return Result{Method: r.Method, URL: r.URL, Verdict: string(grant.Deny), Reason: err.Error()}
	}
	v := grant.Waivers{Policy: policy, Preapproved: c.Preapproved}.Apply(grant.Judge(task, policy, canonical), canonical, c.Task)
	result := c.resultOf(canonical.Method, canonical.URL(), v)
	if v.Bounds != nil {
		result.checkBounds(v.Bounds, r.Body)
	}
	return result
}

func (r *Result) checkBounds(bounds *grant.Bounds, body []byte) {
	pass, err := bounds.Check(body)
	if err != nil {
		r.Missed = err.Error()
	}
	r.Auto, r.bounds = pass.Line, bounds
	for _, limit := range pass.Limits {
		r.Limits = append(r.Limits, limit.Words)
	}
}

func (c Checker) resultOf(method, url string, v grant.Verdict) Result {
	if c.Task == nil {
		v = v.OfPolicyAlone()
	}
	result := Result{Method: method, URL: url, Verdict: string(v.Class), Rule: v.Rule, Reason: v.Reason, Secret: v.Secret}
	if v.Class == grant.Write {
		result.Approvers = &v.Approvers
	}
	if v.Suggest != nil {
		result.Grant = v.Suggest.YAML()
	}
	return result
}

// Change is a logged request whose verdict would now be another.
type Change struct {
	Seq  uint64 `json:"seq"`
	Task string `json:"task"`
	Was  string `json:"was"`
	Result
}

// Report is the outcome of a Replay.
type Report struct {
	Judged  int
	Skipped int // requests whose verdict depends on a body or a signature, which the log does not have
	Bounded int // writes that auto approved and still may, depending on their bodies and its limits
	Changes []Change
}

const maxChanges = 100_000

// Replay judges again the requests of an audit export.
func (c Checker) Replay(export io.Reader) (Report, error) {
	report := Report{Changes: []Change{}}
	err := audit.Read(export, func(audit.Seal) error { return nil }, func(r audit.Record, _ []byte) error {
		if r.Kind == audit.Decision && r.Rule != "" {
			c.replayAuto(r, &report)
		}
		if len(report.Changes) > maxChanges {
			return fmt.Errorf("more than %d verdicts differ", maxChanges)
		}
		if r.Kind != audit.Request || r.Method == api.MethodPlan || r.Verdict == string(grant.Deny) && r.RefusedBy == "" {
			return nil
		}
		start, _, _ := strings.Cut(r.URL, "…") // the log keeps only the start of a long URL
		request := Request{Method: r.Method, URL: start, Header: http.Header{"Content-Type": {"application/json"}}}
		if r.Upgrade != "" {
			request.Header["Connection"], request.Header["Upgrade"] = []string{"Upgrade"}, []string{r.Upgrade}
		}
		result := c.Judge(request)
		task, policy := c.sides()
		if result.Verdict != r.Verdict {
			if canonical, err := request.canonical(); err == nil && (grant.NeedsBody(task, policy, canonical) || grant.IsAWS(task, policy, canonical)) {
				report.Skipped++
				return nil
			}
		}
		report.Judged++
		if c.differs(r, result) {
			result.Auto, result.Limits, result.Missed = "", nil, "" // they depend on the body
			report.Changes = append(report.Changes, Change{r.Seq, r.Task, r.Verdict, result})
		}
		return nil
	})
	return report, err
}

// replayAuto lists a write that auto approved if it would now ask a person, whatever its body was.
func (c Checker) replayAuto(r audit.Record, report *Report) {
	now := c.Judge(Request{Method: r.Method, URL: r.URL})
	if now.Approvers == nil || *now.Approvers == 0 { // if it is no longer a write, its request's record shows that
		return
	}
	now.Auto, now.Limits, now.Missed, now.Reason = "", nil, "", "no line with auto matches it"
	if now.bounds != nil {
		missed := now.bounds.CheckURL()
		if missed == nil {
			report.Bounded++
			return
		}
		now.Missed, now.Reason = missed.Error(), missed.Error()
	}
	report.Changes = append(report.Changes, Change{r.Seq, r.Task, string(api.AdvanceAuto), now})
}

// differs leaves out, where the policy alone is asked, what the task's own grants
// refused: no policy changes that.
func (c Checker) differs(r audit.Record, now Result) bool {
	return now.Verdict != r.Verdict && (c.Task != nil || r.RefusedBy != audit.ByGrants)
}
