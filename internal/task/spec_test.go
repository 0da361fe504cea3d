package task

import (
	"encoding/json"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

const full = `name: fix
image: Python
cpus: 2
memory: 512m
disk: 2 GB
timeout: 10 min
priority: High
env: {N: 1}
inputs: a.py
use: [pypi, pypi]
checkpoints: no
user: 1000:1000
entrypoint: []
grants:
  - write: post https://a.test/x
    approvers: 2
steps:
  - run: |
      echo a
  - {name: list, run: [sleep, 1]}
  - run: []
`

func TestASpecSurvivesJSON(t *testing.T) {
	const want = `{"name":"fix","image":"python","cpus":2,"memory":"512MiB","disk":"2GiB","timeout":"10m","priority":"high","env":{"N":"1"},` +
		`"inputs":["a.py"],"use":["pypi","pypi"],"grants":[{"write":"post https://a.test/x","approvers":2}],` +
		`"steps":[{"name":"step-1","run":"echo a\n"},{"name":"list","run":["sleep","1"]},{"name":"step-3","run":[]}],` +
		`"checkpoints":false,"user":"1000:1000","entrypoint":[]}`
	for _, file := range []string{full, "\ufeff" + strings.ReplaceAll(full, "\n", "\r\n"), want} {
		spec, err := Parse("t.yaml", []byte(file))
		if err != nil {
			t.Fatal(err)
		}
		spec.SetDefaults()
		data, err := json.Marshal(spec)
		if err != nil || string(data) != want {
			t.Errorf("got %s, %v", data, err)
		}
		back := new(Spec)
		if err := json.Unmarshal(data, back); err != nil || back.Validate() != nil || !reflect.DeepEqual(back, spec) {
			t.Errorf("came back as %+v, %v", back, err)
		}
		if rules, err := spec.Rules(); err != nil || len(rules) != 3 {
			t.Errorf("got the rules %v, %v", rules, err)
		}
	}
}

func TestDefaults(t *testing.T) {
	spec, err := Parse("t.yaml", []byte("steps: {run: true}"))
	if err != nil {
		t.Fatal(err)
	}
	spec.SetDefaults()
	const want = `{"image":"base","cpus":1,"memory":"256MiB","timeout":"1h","priority":"normal","steps":[{"name":"step-1","run":"true"}]}`
	if data, _ := json.Marshal(spec); string(data) != want {
		t.Errorf("got %s", data)
	}
}

func TestFaultsHaveFileLineCauseAndRemedy(t *testing.T) {
	for _, row := range []struct{ old, new, want string }{
		{"memory:", "memroy:", `t.yaml:4: unknown key "memroy" (did you mean memory?)`},
		{"512m", "512", "t.yaml:4: memory: size 512 has no unit (did you mean 512MiB?)"},
		{"512m", "64m", "t.yaml:4: memory is 64MiB, too little to boot (use at least 128MiB)"},
		{"2 GB", "1MB", "t.yaml:5: disk is 1MiB"},
		{"cpus: 2", "cpus: 0", "t.yaml:3: cpus cannot be empty or 0"},
		{"cpus: 2", "cpus: -1", "t.yaml:3: cpus is -1"},
		{"10 min", "0", "t.yaml:6: timeout cannot be"},
		{"High", "hihg", `t.yaml:7: unknown priority "hihg" (did you mean high?)`},
		{"Python", "a b", "t.yaml:2: \"a b\" is not an image"},
		{"fix", `"\e[2J"`, `t.yaml:1: "\x1b[2J" is not a name`},
		{"N: 1", "N=1", "t.yaml:8: \"N=1\" is not the name of a variable"},
		{"N: 1", "N: " + strings.Repeat("x", 1<<17), "t.yaml:8: the variable N is longer"},
		{"a.py", `""`, "t.yaml:9: input"},
		{"pypi]", "nmp]", `t.yaml:10: unknown preset "nmp" (did you mean npm?)`},
		{"1000:1000", "a b", "t.yaml:12:"},
		{"entrypoint: []", `entrypoint: ""`, "t.yaml:13: entrypoint names no program"},
		{"post https://", "post ", "t.yaml:15: write: \"post a.test/x\" has no scheme (did you mean post https://a.test/x?)"},
		{"approvers: 2", "approvers: 0", "t.yaml:16: grant 1: approvers: 0 sends without asking, so only the node may say it"},
		{"approvers: 2", "dry_run: {query: a=1}", "t.yaml:16: grant 1: dry_run sends a request before approval"},
		{"    approvers", "\tapprovers", "t.yaml:16: a tab indents"},
		{"name: list", "name: 2", "t.yaml:20: step 2: the name 2 would be taken for a step's number"},
		{"name: list", "name: step-3", `t.yaml:21: step 3: step 2 is also called "step-3"`},
		{"run: []", "name: x", "t.yaml:21: an item of steps needs the key run"},
		{"run: []", "run:", "t.yaml:21: run cannot be empty"},
		{"run: []", `run: "a\0"`, "t.yaml:21: step 3: run holds a NUL"},
		{full, "", "t.yaml:1: the task has no steps"},
		{full, strings.Repeat("#", 16*MaxFileSize+1), "t.yaml: a task file cannot be larger than 16MiB"},
	} {
		_, err := Parse("t.yaml", []byte(strings.Replace(full, row.old, row.new, 1)))
		if err == nil || !strings.HasPrefix(err.Error(), row.want) {
			t.Errorf("%.40q: got %v, want %s", row.new, err, row.want)
		}
	}
}

func TestACommandInJSONIsAStringOrAList(t *testing.T) {
	for _, data := range []string{`""`, `null`, `1`, `{}`, `[1]`} {
		if err := json.Unmarshal([]byte(data), new(Command)); err == nil {
			t.Errorf("%s was accepted", data)
		}
	}
}

func TestTheManualsExamplesParse(t *testing.T) {
	for _, page := range []string{"tasks.md", "grants.md"} {
		data, err := os.ReadFile("../../docs/reference/" + page)
		examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(data), -1)
		if len(examples) == 0 {
			t.Fatalf("%s has no examples: %v", page, err)
		}
		for _, example := range examples {
			if !strings.Contains(example[1], "steps:") {
				example[1] += "steps: {run: true}"
			}
			if _, err := Parse(page, []byte(example[1])); err != nil {
				t.Error(err)
			}
		}
	}
}
