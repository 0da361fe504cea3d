package server

import (
	"cmp"
	"encoding"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/agent/internal/doctor"
	"github.com/hutch/hutch/agent/internal/secret"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/httpapi/openapitest"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/view"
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
	"BriefProposal": api.BriefProposal{}, "Step": task.Step{}, "StepState": api.Step{}, "Workspace": api.Workspace{}, "Applied": api.Applied{},

	"HubAlarm": view.Alarm{}, "HubCommand": view.Command{}, "HubFormerBroker": view.FormerBroker{}, "HubInvite": view.Invite{}, "HubNode": view.Node{},
	"HubProposal": view.Proposal{}, "HubRecord": view.Record{}, "HubRotated": view.Rotated{}, "HubSchedule": view.Schedule{}, "HubStatus": view.Status{},
	"HubDeployment": view.Deployment{}, "HubTask": view.Task{}, "HubTrust": message.Proofs{}, "NodeEvent": api.NodeEvent{}, "Standing": api.Standing{},
}

// answers are the messages that only a node writes. Their schemas say which fields are always there, so that the SDKs' types can.
var answers = []string{"BriefProposal", "Checkpoint", "EarlierWrite", "Error", "NodeEvent", "Proposal", "Restored", "StepState", "Task"}

func readOpenAPI(t *testing.T) string {
	content, err := os.ReadFile(openAPIFile)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestOpenAPIHasEveryRoute(t *testing.T) {
	routes := map[string]openapitest.Route{}
	for _, route := range new(Server).routes() {
		routes[route.pattern] = openapitest.Route{Role: string(cmp.Or(route.needs, "any"))}
	}
	openapitest.Check(t, openAPIFile, "node", routes)
}

func TestOpenAPISchemasAreTheGoTypes(t *testing.T) {
	const heading = "\n  schemas:\n"
	var want strings.Builder
	for _, name := range slices.Sorted(maps.Keys(messages)) {
		fmt.Fprintf(&want, "    %s:\n      type: object\n", name)
		if slices.Contains(answers, name) {
			fmt.Fprintf(&want, "      required: [%s]\n", strings.Join(required(reflect.TypeOf(messages[name])), ", "))
		}
		want.WriteString("      properties:\n")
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

// required returns the JSON fields that a struct always has.
func required(of reflect.Type) (names []string) {
	for field := range of.Fields() {
		switch name, options, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case field.Anonymous && name == "":
			names = append(names, required(field.Type)...)
		case field.IsExported() && name != "-" && options == "":
			names = append(names, cmp.Or(name, field.Name))
		}
	}
	return names
}

// properties returns a struct's JSON fields, each as "name: schema".
func properties(of reflect.Type) (lines []string) {
	for field := range of.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "on" {
			name = `"on"` // which a reader of YAML 1.1 would take for true
		}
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
	// A field hides an embedded one of its name, which comes before it.
	seen := map[string]bool{}
	for i, line := range slices.Backward(lines) {
		name, _, _ := strings.Cut(line, ":")
		if seen[name] {
			lines = slices.Delete(lines, i, i+1)
		}
		seen[name] = true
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
	case of == reflect.TypeFor[json.RawMessage]():
		return "{}"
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
