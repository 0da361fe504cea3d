package plan

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"strings"
	"testing"

	"github.com/hutch/hutch/agent/internal/preview"
)

func TestSelectorsMatchAsTheServersDo(t *testing.T) {
	item := []byte(`{"metadata":{"name":"web","labels":{"owner":"helm","app.kubernetes.io/name":"shop","empty":""}},"spec":{"replicas":2}}`)
	for text, want := range map[string]bool{
		"": true, "owner": true, "!owner": false, "!other": true, "owner=helm": true, "owner == helm , empty=": true, "owner!=helm": false,
		"other!=x": true, "other=": false, "owner in (a, helm),app.kubernetes.io/name=shop": true, "owner notin (helm)": false, "other notin (a)": true,
	} {
		s, err := parseSelector(text)
		if err != nil || s.matches(labelsOf(item)) != want {
			t.Errorf("%q: want %v (%v)", text, want, err)
		}
	}
	for text, want := range map[string]bool{"metadata.name=web": true, "metadata.name!=web": false, "spec.replicas=2": true, "spec.nodeName=": true} {
		if s, _ := parseSelector(text); s.matches(fieldsOf(item)) != want {
			t.Errorf("%q: want %v", text, want)
		}
	}
	for _, text := range []string{"a>1", `a=b\,c`, "a in (b", "a b"} {
		if _, err := parseSelector(text); err == nil {
			t.Errorf("%q was understood", text)
		}
	}
}

func TestRequestsComeBackFromTheirEncoding(t *testing.T) {
	bodies := []string{"", "two\nlines\n", `{"method":"DELETE","url":"https://b.test/"}` + "\n", "\x00\xff"}
	var requests []Request
	for _, body := range bodies {
		requests = append(requests, Write{Head: Head{Method: "PUT", URL: "https://a.test/", Size: int64(len(body))}, Body: []byte(body)}.Request())
	}
	var encoded bytes.Buffer
	if err := Encode(&encoded, requests); err != nil {
		t.Fatal(err)
	}
	decoded, err := Decode(io.NewSectionReader(bytes.NewReader(encoded.Bytes()), 0, int64(encoded.Len())))
	if err != nil || len(decoded) != len(bodies) {
		t.Fatal(len(decoded), err)
	}
	for i, r := range decoded {
		if body, _ := io.ReadAll(r.Body); string(body) != bodies[i] || r.Method != "PUT" {
			t.Errorf("request %d is %s %q", i, r.Method, body)
		}
	}
}

func TestAListShowsThePlansChanges(t *testing.T) {
	var d Draft
	change := func(namespace, name, labels string) {
		key := preview.ObjectKey{Origin: "https://k", Resource: "pods", Namespace: namespace, Name: name}
		o := &preview.Object{Key: key, Version: "v1", Removed: labels == ""}
		if !o.Removed {
			o.Content = fmt.Appendf(nil, `{"metadata":{"namespace":%q,"name":%q,"labels":%s}}`, namespace, name, labels)
		}
		d.Writes = append(d.Writes, Write{DryRun: preview.DryRun{Object: o}})
	}
	change("a", "gone", "")
	change("a", "left", `{"app":"other"}`)
	change("a", "new", `{"app":"web"}`)
	change("b", "far", `{"app":"web"}`)
	readOf := func(path string) *Read {
		return d.ReadOf(&url.URL{Scheme: "https", Host: "k", Path: strings.Split(path, "?")[0], RawQuery: strings.Split(path+"?", "?")[1]})
	}
	const items = `"items":[{"metadata":{"namespace":"a","name":"gone"}},{"metadata":{"namespace":"a","name":"left"}},
		{"metadata":{"namespace":"a","name":"old"}}]}`
	for _, c := range []struct{ path, page, want string }{
		{"/api/v1/namespaces/a/pods?labelSelector=app%3Dweb", "{", "new old"},
		{"/api/v1/pods?labelSelector=app%3Dweb", "{", "new old far"},
		{"/api/v1/namespaces/a/pods?limit=3", `{"metadata":{"continue":"more"},`, "old"},
	} {
		answer, err := readOf(c.path).Show(strings.NewReader(c.page + items))
		var got list
		if err = cmp.Or(err, json.Unmarshal(answer.Body, &got)); err != nil {
			t.Fatal(err)
		}
		var names []string
		for _, item := range got.Items {
			names = append(names, metadataOf(item).Name)
		}
		if strings.Join(names, " ") != c.want {
			t.Errorf("%s lists %v, want %s", c.path, names, c.want)
		}
	}
	for _, path := range []string{"/api/v1/namespaces/a/pods?watch=true", "/api/v1/namespaces/a/pods/new/log", "/api/v2/namespaces/a/pods/new"} {
		if readOf(path).CanShow() {
			t.Errorf("%s can be shown", path)
		}
	}
	for _, path := range []string{"/api/v1/namespaces/c/pods", "/api/v1/namespaces/a/pods/old", "/api/v1/namespaces/a/services", "/version"} {
		if readOf(path) != nil {
			t.Errorf("the plan bears on %s", path)
		}
	}
}
