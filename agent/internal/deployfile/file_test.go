package deployfile_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/agent/internal/deployfile"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/sync/operator"
)

// folder has the files that the deployments below name.
func folder(t *testing.T) string {
	dir := t.TempDir()
	for name, content := range map[string]string{
		"task.yaml":  "name: look\nevery: 1h\ninputs: [look.sh]\ngrants: [{source: camera}]\nsteps: [{run: sh look.sh}]",
		"once.yaml":  "name: once\nsteps: [{run: echo}]",
		"on.yaml":    "{name: door, on: c, steps: [run: date]}",
		"typo.yaml":  "name: typo\nevery: 1h\nstepps: []",
		"look.sh":    "echo",
		"a.onnx":     "weights",
		"empty":      "",
		"root/hello": "hello",
	} {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func build(t *testing.T, dir, content string, archs ...string) (operator.Draft, error) {
	file, err := deployfile.Read(dir+"/d.yaml", []byte(content), func(path string) (*task.Spec, error) {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		spec, err := task.Parse(path, data)
		if err == nil && len(spec.Inputs) > 0 {
			spec.Inputs[0] = filepath.Join(dir, spec.Inputs[0])
		}
		return spec, err
	})
	if err != nil {
		return operator.Draft{}, err
	}
	defer file.Close()
	return deployfile.Builder{Archs: archs}.Build(t.Context(), file)
}

func TestEachFaultHasItsLine(t *testing.T) {
	const head = "name: shop\nselect: {}\n"
	dir := folder(t)
	for content, want := range map[string]string{
		"select: {}\ntasks: task.yaml":                  "d.yaml:1: .*needs the key name",
		"name: shop\ntasks: task.yaml":                  "d.yaml:1: select must give",
		"name: shop\nselect:\ntasks: task.yaml":         "d.yaml:2: select must give",
		"name: a shop\nselect: {}\ntasks: task.yaml":    "d.yaml:1: .*cannot be a deployment's name",
		"name: shop\nselect: {job: }\ntasks: task.yaml": "d.yaml:2: the label job needs a value",
		head:                     "nothing to deploy",
		head + "task: task.yaml": `d.yaml:3: unknown key "task" \(did you mean .?tasks`,
		head + "policy: []":      "d.yaml:3: policy belongs under the key config",
		head + "config:\n  power: {}\n  users: {}":                          `d.yaml:5: unknown key "users"`,
		head + "config:\n  power:\n    budget: lots":                        "d.yaml:5: budget",
		head + "config:\n  secrets: {}":                                     "d.yaml:4: secrets belongs beside",
		head + "secrets:\n  A: {env: UNSET_4711, hosts: a.test}":            "d.yaml:4: secret A: .*not set",
		head + "secrets:\n  A: {file: '{node}.txt'}":                        "d.yaml:4: secret A: .*bound to no host",
		head + "secrets:\n  A: {remove: true}":                              "d.yaml:4: a deployment takes no remove",
		head + "models:\n  a:\n    file: none.onnx":                         "d.yaml:5: model a: .*no such file",
		head + "models:\n  a:\n    file: a.onnx\n    labels: none":          "d.yaml:6: model a: .*no such file",
		head + "models:\n  a: {file: empty}":                                "d.yaml:4: model a: .*is empty",
		head + "images:\n  tools: none.tar":                                 "d.yaml:4: image tools: .*no such file",
		head + "images:\n  tools: files/none.tar":                           "d.yaml:4: image tools: .*no such file",
		head + "images:\n  base: root":                                      "d.yaml:4: image base: it is built in",
		head + "images: {tools: root}":                                      "d.yaml:3: no node has yet said",
		head + "images: {tools: root}\narch: [arm64, amd64]":                "d.yaml:3: image tools: .*suits one architecture",
		head + "images: {tools: root}\narch: mips":                          "d.yaml:4: arch takes",
		head + "tasks:\n- task.yaml\n- once.yaml":                           "d.yaml:5: once.yaml: .*are schedules",
		head + "tasks:\n- task.yaml\n- task.yaml":                           "d.yaml:5: .*named look too",
		head + "tasks: [typo.yaml]":                                         "d.yaml:3: .*typo.yaml:3: unknown key",
		head + "config: {policy: []}\ntasks: task.yaml":                     "d.yaml:4: task.yaml: the policy .* does not allow",
		head + "config: {sources: {}}\ntasks: task.yaml":                    "d.yaml:4: task.yaml: .*no source camera",
		head + "config: {sources: {c: {command: x}}}\ntasks: on.yaml":       "d.yaml:4: on.yaml: on: source c is a command",
		head + "config: {labels: {a: " + strings.Repeat("x", 80<<10) + "}}": "d.yaml:1: .*the most is 70",
		head + "hutch: a.onnx":                                              "d.yaml:3: read the release",
		head + "tasks: task.yaml\nrollout: {soak: 1h}":                      "d.yaml:4: rollout needs",
		head + "tasks: task.yaml\nrollout:":                                 "d.yaml:4: rollout needs",
	} {
		if _, err := build(t, dir, content); err == nil || !regexp.MustCompile(want).MatchString(err.Error()) {
			t.Errorf("for %q\n got %v\nwant %s", content, err, want)
		}
	}
}

const whole = `name: Shop
select: {job: shop}
tasks: [task.yaml]
config: {policy: [{source: camera}], limits: {image: 1GiB}}
models: {a: {file: a.onnx, detector: z}, z: {file: a.onnx}}
images: {tools: root}
secrets: {A: {file: "{node}.txt", hosts: [a.test]}}
`

func TestPartsComeInTheOrderThatTheyNeed(t *testing.T) {
	draft, err := build(t, folder(t), whole, "arm64")
	var got []string
	for _, p := range draft.Parts {
		got = append(got, fmt.Sprint(p.Claims))
	}
	const want = "shop [config limits] [image tools] [model z] [model a] [config policy secret A] [schedule look]"
	if got := draft.Name + " " + strings.Join(got, " "); err != nil || got != want {
		t.Errorf("got %s (%v), want %s", got, err, want)
	}
}

func TestOnlyAChangeOfContentIsAChange(t *testing.T) {
	dir := folder(t)
	first, firstErr := build(t, dir, whole, "arm64")
	later := time.Now().Add(time.Hour)
	touchErr := errors.Join(os.Chtimes(dir+"/look.sh", later, later), os.Chmod(dir+"/look.sh", 0o664))
	same, sameErr := build(t, dir, "\ufeff# a note\r\n"+strings.ReplaceAll(whole, "\n", "\r\n"), "arm64")
	changed, err := build(t, dir, strings.Replace(whole, "1GiB", "2GiB", 1), "arm64")
	if err := errors.Join(firstErr, touchErr, sameErr, err); err != nil {
		t.Fatal(err)
	}
	if diff := deployfile.Diff(&first.Deployment, &same.Deployment); diff != "" {
		t.Errorf("a fresh checkout differs:\n%s", diff)
	}
	if diff := deployfile.Diff(&first.Deployment, &changed.Deployment); !strings.Contains(diff, "-  limits: {image: 1GiB}\n+  limits: {image: 2GiB}\n") {
		t.Errorf("the diff is:\n%s", diff)
	}
}
