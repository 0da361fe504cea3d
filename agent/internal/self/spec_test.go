package self

import (
	"archive/tar"
	"bytes"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/internal/units"
)

func askedChild(t *testing.T, keys string) api.Child {
	t.Helper()
	spec, err := task.Parse("child", []byte("steps: [{run: work}]\n"+keys))
	if err != nil {
		t.Fatal(err)
	}
	return api.Child{Spec: *spec}
}

func TestChildStaysWithinItsParent(t *testing.T) {
	parent := askedChild(t, `name: top
memory: 512MiB
timeout: 10m
grants: [{read: "https://a.test/**", secret: KEY}]`).Spec
	parent.SetDefaults()
	asked := askedChild(t, `name: prod
timeout: 5h
priority: HIGH
grants: [{read: "https://a.test/x"}, {read: "https://b.test/x"}, {deny: "https://a.test/y"}]`)
	asked.Spec.Energy, asked.Secrets = 500, []string{"KEY"}
	got, err := childSpec("id", &parent, asked, api.Allowance{Joules: new(20.0)})
	want := task.Spec{
		Name: "top.prod", Image: "base", CPUs: 1, Memory: 512 * units.MiB, Timeout: units.Duration(10 * time.Minute), Priority: "normal", Energy: 20,
		Grants: []grant.Rule{{Read: "https://a.test/x", Secret: "KEY"}, {Read: "https://b.test/x"}, {Deny: "https://a.test/y"}}, Steps: asked.Spec.Steps,
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}

	if got, err := childSpec("id", &parent, askedChild(t, ""), api.Allowance{}); err != nil || got.Grants != nil || got.Energy != 0 {
		t.Errorf("a child that asks for nothing has %+v, %v", got, err)
	}
	asked.Secrets = []string{"OTHER"}
	if _, err := childSpec("id", &parent, asked, api.Allowance{}); err == nil || !strings.Contains(err.Error(), "secret OTHER") {
		t.Errorf("a secret that the parent lacks: %v", err)
	}
}

func TestChildDigestIgnoresOnlyDates(t *testing.T) {
	digest := func(keys, content string, date int64) string {
		var packed bytes.Buffer
		w := tar.NewWriter(&packed)
		_ = w.WriteHeader(&tar.Header{Name: "in", Size: int64(len(content)), ModTime: time.Unix(date, 0)})
		_, _ = w.Write([]byte(content))
		_ = w.Close()
		sum, err := childDigest(askedChild(t, keys), &packed)
		if err != nil {
			t.Fatal(err)
		}
		return sum
	}
	first := digest("", "a", 1)
	if first != digest("", "a", 2) || first == digest("", "b", 1) || first == digest("env: {A: b}", "a", 1) {
		t.Error("the digest must follow the task and its inputs, and not their dates")
	}
	if _, err := childDigest(api.Child{}, strings.NewReader("not a tar")); err == nil {
		t.Error("inputs that are no tar were taken")
	}
}

func TestOnlyAStoredParentPassesOnApproversZero(t *testing.T) {
	line := grant.Rule{Write: "https://a.test/x", Approvers: new(0)}
	parent, asked := askedChild(t, "").Spec, askedChild(t, "")
	parent.Grants, asked.Inherit = []grant.Rule{line}, true
	child, err := childSpec("id", &parent, asked, api.Allowance{})
	if err != nil || child.Validate() != nil || len(child.Grants) != 1 {
		t.Errorf("an heir has %+v, %v, %v", child.Grants, err, child.Validate())
	}
	if _, err := new(taskstore.Record).GateTask(&parent, nil); err != nil {
		t.Errorf("the stored parent cannot run: %v", err)
	}
	asked.Spec.Grants = parent.Grants
	_, err = childSpec("id", &parent, asked, api.Allowance{})
	if err == nil || !strings.Contains(err.Error(), "under policy or preapproved in hutch.yaml") {
		t.Errorf("a child that says it: %v", err)
	}
}
