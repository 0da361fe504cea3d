package server

import (
	"cmp"
	"encoding"
	"flag"
	"fmt"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/hutch/hutch/agent/internal/doctor"
	"github.com/hutch/hutch/agent/internal/secret"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/vm/image"
)

const openAPIFile = "../../../docs/openapi.yaml"

var update = flag.Bool("update", false, "write the schemas of docs/openapi.yaml from the Go types")

// messages are the types that have a schema of their own. Any other is spelled out where it is used.
var messages = map[string]any{
	"AddedGrant": api.AddedGrant{}, "AuditRecord": audit.Record{}, "AuditSeal": audit.Seal{}, "Checkpoint": api.Checkpoint{},
	"ConsoleLink": api.ConsoleLink{}, "Decision": api.Decision{}, "Device": api.Device{}, "EarlierWrite": api.EarlierWrite{},
	"Error": api.Error{}, "Event": api.Event{}, "Exec": api.Exec{}, "Grant": grant.Rule{}, "Host": api.Host{}, "Image": image.Image{},
	"Input": api.Input{}, "ListedSecret": secret.Listed{}, "Model": api.Model{}, "ModelResult": api.ModelResult{}, "NewModel": api.NewModel{},
	"Power": api.Power{}, "PowerChange": api.PowerChange{}, "Proposal": api.Proposal{}, "Prune": api.Prune{}, "Pruned": api.Pruned{},
	"Restore": api.Restore{}, "Restored": api.Restored{}, "Schedule": api.Schedule{}, "Secret": api.Secret{}, "Spec": task.Spec{},
	"Status": api.Status{}, "Submission": api.Submission{}, "Task": api.Task{}, "Finding": doctor.Finding{}, "FleetLink": api.Link{}, "Join": api.Join{},
}

func readOpenAPI(t *testing.T) string {
	content, err := os.ReadFile(openAPIFile)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestOpenAPIHasEveryRoute(t *testing.T) {
	var document struct {
		Paths map[string]map[string]struct {
			OperationID string `yaml:"operationId"`
			Role        string `yaml:"x-role"`
			Summary     string
			Parameters  []struct {
				Ref string `yaml:"$ref"`
			}
			Responses map[string]any
		}
		Components map[string]map[string]any
	}
	content := readOpenAPI(t)
	if err := yaml.Unmarshal([]byte(content), &document); err != nil {
		t.Fatal(err)
	}
	described := map[string]bool{}
	for _, route := range new(Server).routes() {
		method, path, _ := strings.Cut(route.pattern, " ")
		operation := document.Paths[path][strings.ToLower(method)]
		if operation.OperationID == "" || described[operation.OperationID] || operation.Summary == "" || operation.Responses["200"] == nil {
			t.Errorf("%s needs an operationId of its own, a summary and a response", route.pattern)
		}
		if want := string(cmp.Or(route.needs, "any")); operation.Role != want {
			t.Errorf("%s has x-role %q, want %q", route.pattern, operation.Role, want)
		}
		for _, name := range regexp.MustCompile(`\{(\w+)\}`).FindAllStringSubmatch(path, -1) {
			if !strings.Contains(fmt.Sprint(operation.Parameters), "{#/components/parameters/"+name[1]+"}") {
				t.Errorf("%s lacks the parameter %s", route.pattern, name[1])
			}
		}
		described[operation.OperationID] = true
		delete(document.Paths[path], strings.ToLower(method))
	}
	for path, operations := range document.Paths {
		for method := range operations {
			t.Errorf("%s %s is described, and is no route", method, path)
		}
	}
	for _, ref := range regexp.MustCompile(`#/components/(\w+)/(\w+)`).FindAllStringSubmatch(content, -1) {
		if document.Components[ref[1]][ref[2]] == nil {
			t.Errorf("there is no %s", ref[0])
		}
	}
}

func TestOpenAPISchemasAreTheGoTypes(t *testing.T) {
	const heading = "\n  schemas:\n"
	var want strings.Builder
	for _, name := range slices.Sorted(maps.Keys(messages)) {
		fmt.Fprintf(&want, "    %s:\n      type: object\n      properties:\n", name)
		for _, property := range properties(reflect.TypeOf(messages[name])) {
			fmt.Fprintf(&want, "        %s\n", property)
		}
	}
	paths, got, _ := strings.Cut(readOpenAPI(t), heading)
	if *update {
		if err := os.WriteFile(openAPIFile, []byte(paths+heading+want.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if got != want.String() {
		t.Error("the schemas are out of date: go test ./agent/internal/server -run Schemas -update")
	}
}

// properties returns a struct's JSON fields, each as "name: schema".
func properties(of reflect.Type) (lines []string) {
	for field := range of.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch kind := field.Type.Kind(); {
		case field.Anonymous && name == "":
			lines = append(lines, properties(field.Type)...)
		case name == "-" || !field.IsExported():
		case options == "" && (kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map):
			lines = append(lines, fmt.Sprintf(`%s: {oneOf: [%s, {type: "null"}]}`, cmp.Or(name, field.Name), schemaOf(field.Type)))
		default:
			lines = append(lines, cmp.Or(name, field.Name)+": "+schemaOf(field.Type))
		}
	}
	return lines
}

func schemaOf(of reflect.Type) string {
	for name, message := range messages {
		if reflect.TypeOf(message) == of {
			return `{$ref: "#/components/schemas/` + name + `"}`
		}
	}
	switch value := reflect.Zero(of); {
	case of.Kind() == reflect.Pointer:
		return schemaOf(of.Elem())
	case of == reflect.TypeFor[time.Time]():
		return "{type: string, format: date-time}"
	case of == reflect.TypeFor[task.Command]():
		return "{type: [string, array], items: {type: string}}"
	case of.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return "{type: string, format: " + strings.ToLower(of.Name()) + "}"
	case of.Kind() == reflect.Slice && of.Elem().Kind() == reflect.Uint8:
		return "{type: string, contentEncoding: base64}"
	case of.Kind() == reflect.Slice, of.Kind() == reflect.Array:
		return "{type: array, items: " + schemaOf(of.Elem()) + "}"
	case of.Kind() == reflect.Map:
		return "{type: object, additionalProperties: " + schemaOf(of.Elem()) + "}"
	case of.Kind() == reflect.Struct:
		return "{type: object, properties: {" + strings.Join(properties(of), ", ") + "}}"
	case of.Kind() == reflect.Bool:
		return "{type: boolean}"
	case of.Kind() == reflect.String:
		return "{type: string}"
	case value.CanInt(), value.CanUint():
		return "{type: integer}"
	case value.CanFloat():
		return "{type: number}"
	}
	return "{}"
}
