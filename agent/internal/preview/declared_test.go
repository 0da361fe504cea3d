package preview

import (
	"io"
	"strings"
	"testing"
)

func TestDeclaredReplacesEverySpelling(t *testing.T) {
	server, rec := recordingServer(t, 422, "would fail")
	w := newWrite(t, "POST", server.URL+"/a%2Fb?z=1&dry_run=false&Dry%2DRun=0&dryRun[]=no&a=%20", `{"note":"dry_run"}`,
		"Content-Type: application/json", "X_dry_run: false", "X-Dry-Run: no", "Connection: X-Dry-Run", "Idempotency-Key: 1", "X-Other: kept")
	p, err := Declared(t.Context(), server.Client().Do, w, "dry_run=true", "X-Dry-Run: true")
	must(t, err)
	expect(t, p, "422", `{"note":"dry_run"}`, "would fail")

	sent := rec.take()
	if len(sent) != 1 {
		t.Fatalf("sent %d requests", len(sent))
	}
	body, err := io.ReadAll(sent[0].Body)
	must(t, err)
	if got := sent[0].URL.RequestURI() + " " + string(body); got != `/a%2Fb?dry_run=true&z=1&a=%20 {"note":"dry_run"}` {
		t.Errorf("sent %s", got)
	}
	for name, want := range map[string]string{"X-Dry-Run": "true", "X_dry_run": "", "Connection": "", "Idempotency-Key": "", "X-Other": "kept"} {
		if got := strings.Join(sent[0].Header.Values(name), ","); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	if w.Header.Get("X-Dry-Run") != "no" || !strings.Contains(w.URL.RawQuery, "dry_run=false") {
		t.Error("the write itself was changed")
	}
}

func TestDeclaredSendsNothingInDoubt(t *testing.T) {
	server, rec := recordingServer(t, 200, "")
	const json, form = "Content-Type: application/json", "Content-Type: application/x-www-form-urlencoded"
	for name, w := range map[string]Write{
		"key":            newWrite(t, "POST", server.URL, `{"dry_run":false}`, json),
		"escaped key":    newWrite(t, "POST", server.URL, `{"o":[{"\u0064ryRun" : false}]}`, json),
		"form":           newWrite(t, "POST", server.URL, "a=%zz&%64ry_run=0", form),
		"JSON as a form": newWrite(t, "POST", server.URL, `{"a":"&dry_run=0&"}`, form),
		"YAML escape":    newWrite(t, "POST", server.URL, `"\x64ry_run": no`, "Content-Type: application/yaml"),
		"gzip":           newWrite(t, "POST", server.URL, zipped("{}"), json, "Content-Encoding: gzip"),
		"charset":        newWrite(t, "POST", server.URL, "{}", json+"; charset=utf-7"),
		"protobuf":       newWrite(t, "POST", server.URL, "\x08\x01", "Content-Type: application/x-protobuf"),
		"large":          newWrite(t, "POST", server.URL, strings.Repeat("a", 2<<20), form),
		"semicolon":      newWrite(t, "POST", server.URL+"?a=1;dry_run=0", ""),
		"cookie":         newWrite(t, "POST", server.URL, "", "Cookie: dry_run=0"),
		"DELETE body":    newWrite(t, "DELETE", server.URL, "{}", json),
	} {
		t.Run(name, func(t *testing.T) {
			p, err := Declared(t.Context(), server.Client().Do, w, "dry_run=true", "")
			must(t, err)
			expect(t, p, "No dry run was sent")
		})
	}
	for _, declared := range [][2]string{{"", ""}, {"", "X-Dry-Run"}, {"=1", ""}, {"%", ""}} {
		if _, err := Declared(t.Context(), server.Client().Do, newWrite(t, "POST", server.URL, ""), declared[0], declared[1]); err == nil {
			t.Errorf("%q was taken for a declaration", declared)
		}
	}
	if sent := rec.take(); len(sent) > 0 {
		t.Errorf("sent %d requests", len(sent))
	}
}
