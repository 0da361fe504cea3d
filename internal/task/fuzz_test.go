package task

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"
)

// A task reaches the node as JSON, and must mean the same there.
func FuzzParse(f *testing.F) {
	f.Add([]byte("name: a\nmemory: 1GiB\ntimeout: 90s\nenergy: 2Wh\nenv: {A: 1}\n" +
		"grants:\n  - &a {read: 'https://a.test/**'}\n  - *a\nsteps:\n  - run: [a, b]\n  - run: |\n      c\n"))
	f.Add([]byte(`{"every": "1h", "entrypoint": [], "steps": [{"run": "a"}]}`))
	f.Fuzz(func(t *testing.T, file []byte) {
		spec, err := Parse("task.yaml", file)
		if err != nil {
			if !strings.Contains(err.Error(), "task.yaml") {
				t.Fatalf("the error does not name its file: %v", err)
			}
			return
		}
		sent, err := json.Marshal(spec)
		var received Spec
		if err := errors.Join(err, json.Unmarshal(sent, &received), received.Validate()); err != nil {
			t.Fatalf("%s: %v", sent, err)
		}
		if again, _ := json.Marshal(received); !bytes.Equal(again, sent) {
			t.Fatalf("%s became %s", sent, again)
		}
	})
}
