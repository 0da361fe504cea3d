package grant

import (
	"fmt"
	"strings"
	"testing"
)

const (
	valves   = "write: mqtt://farm/valves/*/set"
	setValve = "POST mqtt://farm/valves/3/set"
	runPump  = "write: POST https://pump.lan/run"
	seconds  = " + auto: {schema: {type: object, properties: {seconds: {type: integer, maximum: 600}}}}"
)

// waive gives what becomes of a row's write: "auto" with its limits, or its approvers with what it misses.
func waive(t *testing.T, preapproved string, r row, tasks ...string) string {
	t.Helper()
	var w Waivers
	if r.policy != "" {
		w.Policy = setOf(t, r.policy)
	}
	var err error
	if w.Preapproved, err = CompilePreapproved(setOf(t, preapproved).Rules()); err != nil {
		t.Fatal(err)
	}
	var lineage []*Set
	for _, grants := range tasks {
		lineage = append(lineage, setOf(t, grants))
	}
	request := r.build(t)
	v := w.Apply(Judge(lineage[0], w.Policy, request, lineage[1:]...), request, lineage...)
	if v.Bounds == nil {
		return summary(v)
	}
	pass, missed := v.Bounds.Check([]byte(r.body))
	if missed != nil {
		return fmt.Sprint(summary(v), ": ", missed)
	}
	said := "auto"
	for _, limit := range pass.Limits {
		said += fmt.Sprintf(" %d/%v", limit.Count, limit.Per)
	}
	return said
}

func wantWaiver(t *testing.T, preapproved string, r row, tasks ...string) {
	t.Helper()
	got := waive(t, preapproved, r, tasks...)
	if class, why, _ := strings.Cut(got, ": "); class != r.want || !strings.Contains(why, r.reason) {
		t.Errorf("%s %q %.40q under %q and %q:\n got %s\nwant %s: %s", r.request, r.header, r.body, r.policy, preapproved, got, r.want, r.reason)
	}
}

func TestAutoApprovesOnlyWhatIsInsideItsBounds(t *testing.T) {
	const words, pump, ok = valves + " + auto: {body: [ON, 1, true, 1.10, 0x10, ''], limit: 4/d}", runPump + seconds, `{"seconds":600}`
	const run, counted = "POST https://pump.lan/run", runPump + " + auto: {limit: 2/h}"
	rows := []row{
		{policy: pump, request: run, header: asJSON, body: ok, want: "auto"},
		{policy: pump, request: run, header: "content-type: Application/JSON; charset=UTF-8", body: ok, want: "auto"},
		{policy: pump, request: run, header: asJSON, body: `{"seconds":601}`, want: "write 1", reason: "maximum: 600 at /properties/seconds (" + runPump},
		{policy: pump + " + approvers: 2", request: run, header: asJSON, body: ok, want: "auto"},
		{policy: pump + " + approvers: 2", request: run, header: asJSON, want: "write 2", reason: "not one JSON value"},
		{policy: pump, request: run, body: ok, want: "write 1", reason: "not application/json"},
		{policy: pump, request: run, header: "Content-Type: application/x-www-form-urlencoded", body: ok, want: "write 1", reason: "not application/json"},
		{policy: pump, request: run, header: "Content-Type: application/x-www-form-urlencoded+json", body: ok, want: "write 1", reason: "not application/json"},
		{policy: pump, request: run, header: "Content-Type: application/json, text/x+json", body: ok, want: "write 1", reason: "not application/json"},
		{policy: pump, request: run, header: asJSON + "; charset=utf-7", body: ok, want: "write 1", reason: "parameter"},
		{policy: pump, request: run, header: asJSON + "; charset=utf-8; charset=utf-16", body: ok, want: "write 1", reason: "parameter"},
		{policy: pump, request: run + "?seconds=9999", header: asJSON, body: ok, want: "write 1", reason: `"seconds", which the line does not name`},
		{policy: pump, request: run + ";seconds=9999", header: asJSON, body: ok, want: "deny policy"},

		{policy: counted, request: run, body: "anything", header: "User-Agent: curl", want: "auto 2/1h0m0s"},
		{policy: counted, request: run, header: "Prefer: respond-async", want: "auto 2/1h0m0s"},
		{policy: counted, request: run, body: "a=1&_method=DELETE", want: "write 1", reason: "override the method"},
		{policy: counted, request: run, body: strings.Repeat("a", AutoBodyLimit+1), want: "write 1", reason: "override the method"},
		{policy: counted, request: run, header: "Content-Encoding: gzip", want: "write 1", reason: "Content-Encoding"},
		{policy: counted, request: run, header: "X-Seconds: 9999", want: "write 1", reason: `header "X-Seconds"`},
		{policy: counted, request: run, header: "Content_Type: a/b", want: "write 1", reason: "header"},
		{policy: runPump + " + auto: {limit: 2/h, headers: [x-seconds]}", request: run, header: "X-Seconds: 9", want: "auto 2/1h0m0s"},
		{policy: runPump + "?bed=* + auto: {body: ''}", request: run + "?bed=3", want: "auto"},
		{policy: runPump + "?bed=* + auto: {body: ''}", request: run + "?bed=3&bed=4", want: "write 1", reason: "repeats"},
		{policy: runPump + "?bed=* + auto: {body: ''}", request: run + "?bed=3;for=9", want: "write 1", reason: `"for"`},
		{policy: runPump + "?bed=* + auto: {body: ''}", request: run + "?bed=3&=9", want: "write 1", reason: "does not name"},
	}
	for _, body := range []string{"ON", "1", "true", "1.10", "0x10", ""} {
		rows = append(rows, row{policy: words, request: setValve, body: body, want: "auto 4/24h0m0s"})
	}
	for _, body := range []string{"on", "ON\n", " ON", "\ufeffON", "1.1", "16", "True"} {
		rows = append(rows, row{policy: words, request: setValve, body: body, want: "write 1", reason: `not one of ["ON" "1" "true" "1.10" "0x10" ""]`})
	}
	for _, r := range rows {
		wantWaiver(t, "", r, valves+" | write: https://pump.lan/**")
	}
}

func TestSeveralLinesWithAuto(t *testing.T) {
	const open, wide = valves + " + auto: {body: OPEN, limit: 4/d}", "write: mqtt://farm/**"
	const either = open + " | " + valves + " + auto: {body: CLOSE}"
	for _, r := range []row{
		{policy: either, body: "OPEN", want: "auto 4/24h0m0s"},
		{policy: either, body: "CLOSE", want: "auto"},
		{policy: either, body: "FLOOD", want: "write 1", reason: `["OPEN"], and the body is not one of ["CLOSE"]`},
		{policy: open + " | " + wide + " + auto: {limit: 9/h}", body: "OPEN", want: "auto 4/24h0m0s 9/1h0m0s"},
		{policy: open + " | " + wide + " + auto: {limit: 9/h}", body: "FLOOD", want: "write 1", reason: "not one of"},
		{policy: open + " | " + wide + " + approvers: 0", body: "OPEN", want: "auto 4/24h0m0s"},
		{policy: open + " | " + wide + " + approvers: 0", body: "FLOOD", want: "write 1", reason: "not one of"},
		{policy: open + " | " + wide, body: "OPEN", want: "write 1", reason: `"` + wide + `" matches too`},
		{policy: open + " | deny: mqtt://farm/valves/3/set", body: "OPEN", want: "deny policy"},
		{policy: open + " | " + wide + " + approvers: 0", request: "POST mqtt://farm/VALVES/3/set", body: "OPEN", want: "write 1", reason: "as some servers"},
	} {
		if r.request == "" {
			r.request = setValve
		}
		wantWaiver(t, "", r, wide)
	}
	asks := row{policy: open, request: setValve, body: "OPEN", want: "write 1", reason: "the task asks for approvers"}
	wantWaiver(t, "", asks, valves+" + approvers: 1")
	wantWaiver(t, "", asks, valves, valves+" + approvers: 1")

	const exec = "write: https://k8s.lan/api/v1/namespaces/a/pods/*/exec + api: kubernetes"
	wantWaiver(t, "", row{
		policy: exec + " + auto: {limit: 1/d}", request: "POST https://k8s.lan/api/v1/namespaces/a/pods/b/exec", header: "Upgrade: SPDY/3.1",
		want: "write 1 kubernetes opaque", reason: "cannot be inspected",
	}, exec)
}

func TestPreapprovedLinesOnlyApprove(t *testing.T) {
	const open, free, wide = valves + " + auto: {body: OPEN}", valves + " + approvers: 0", "write: mqtt://farm/**"
	for _, c := range []struct {
		preapproved, task string
		row
	}{
		{open, wide, row{body: "OPEN", want: "auto"}},
		{open, wide, row{body: "FLOOD", want: "write 1", reason: "not one of"}},
		{free, wide, row{want: "write 0"}},
		{free, wide, row{request: "POST mqtt://farm/locks/1", want: "write 1"}},
		{free, wide, row{request: "POST mqtt://farm/Valves/3/set", want: "write 1"}},
		{free, "", row{want: "deny"}},
		{free, wide + " + approvers: 2", row{want: "write 2"}},
		{free, wide, row{policy: "read: https://a.test/", want: "deny policy"}},
		{free, wide, row{policy: wide, want: "write 0"}},
		{open, wide, row{policy: wide, body: "OPEN", want: "auto"}},
		{free, wide, row{policy: wide + " + approvers: 1", want: "write 1"}},
		{open, wide, row{policy: wide + " + approvers: 2", body: "OPEN", want: "write 2", reason: "matches too"}},
		{free, wide, row{policy: open, body: "FLOOD", want: "write 1", reason: "not one of"}},
		{"tcp: db.lan:5432 + approvers: 0", "tcp: db.lan:5432", row{request: "tcp://db.lan:5432", want: "write 0 opaque"}},
	} {
		if c.request == "" {
			c.request = setValve
		}
		wantWaiver(t, c.preapproved, c.row, c.task)
	}
	for line, want := range map[string]string{
		"read: https://a.test/": "only write", "deny: https://a.test/": "only write", valves: "needs auto", free + " + rate: 1/h": "no secret, rate",
	} {
		_, err := CompilePreapproved(setOf(t, line).Rules())
		wantError(t, line, err, want)
	}
}

func TestBadBoundsAreRefusedWithTheirLine(t *testing.T) {
	const property = "auto:\n    schema:\n      type: object\n      properties:\n        seconds:\n          type: integer\n          "
	for keys, want := range map[string]string{
		property + "maximun: 600":             `grants:8: unknown keyword "maximun" in the schema (did you mean maximum?)`,
		property + "maximum: 010":             `grants:8: "010" is not a plain number`,
		property + "maximum: .inf":            `grants:8: ".inf" is not a plain number`,
		property + "maximum:":                 "grants:8: maximum takes a plain number",
		property + "type: string":             `grants:8: key "type" is already set on line 7`,
		"auto: {schema: {type:object}}":       "space after the colon",
		"auto:\n    limit: 1/d\n    schema:":  "grants:4: schema cannot be empty",
		"auto:\n    body: [a]\n    limit:":    "grants:4: limit cannot be empty",
		"auto:\n    limit: 1/d\n    body:":    "grants:4: body lists",
		"auto:\n    body: [a]\n    limit: 4":  `grants:4: "4" is not a limit`,
		"auto: {limit: 0/d}":                  "not a limit",
		"auto: {limit: 4/M}":                  "minutes or months",
		"auto: {limit: 1001/d}":               "1 to 1000",
		"auto: {body: [a, null]}":             "put it in quotes",
		"auto: {body: [{a: 1}]}":              "in quotes",
		"auto: {bodies: [a]}":                 "unknown key",
		"auto: {}":                            "grants:2: auto needs body, schema or limit",
		"auto:":                               "auto cannot be empty",
		"auto: true":                          "auto takes keys",
		"auto: {body: a, schema: {const: a}}": "one of body and schema",
		"auto: {body: a}\n  approvers: 0":     "would bound nothing",
		"auto: {body: a, headers: [Host]}":    "not the name of a header",
	} {
		_, err := parseRules("- " + runPump + "\n  " + keys)
		wantError(t, keys, err, want)
	}
	_, err := parseRules("- {tcp: 'db.lan:5432', auto: {limit: 1/d}}")
	wantError(t, "tcp", err, "belongs on a write line")

	line := setOf(t, runPump+" + auto: {schema: {enum: [ON, no, 1, '1', true, null, 2026-01-01]}, limit: 4/d}").Rules()[0]
	if got := string(line.Auto.Schema); got != `{"enum":["ON","no",1,"1",true,null,"2026-01-01"]}` {
		t.Errorf("YAML was read as %s", got)
	}
	if again, err := parseRules(line.YAML()); err != nil || again[0].YAML() != line.YAML() || again[0].Auto == nil {
		t.Errorf("%s reads back as %v (%v)", line.YAML(), again, err)
	}
	wantError(t, "in a task", line.ValidateForTask(), "only the node may say it")
	wantError(t, "in a child", Within(setOf(t, runPump), line), "only the node may say it")
}
