package schema

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

const pump = `{"type":"object","required":["open_for"],"properties":{
	"open_for":{"type":"integer","minimum":0,"maximum":600},"flow":{"type":"number","maximum":0.1},"bed":{"type":"string","pattern":"^[a-z]+$"},
	"valves":{"type":"array","items":{"$ref":"#/$defs/valve"}}},
	"$defs":{"valve":{"type":"object","additionalProperties":false,"properties":{"id":{"enum":[1,"main"]}}}}}`

func compile(t testing.TB, source string) *Schema {
	s, err := Compile([]byte(source))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestABodyPassesOnlyWithOneReading(t *testing.T) {
	s := compile(t, pump)
	for body, want := range map[string]string{
		`{"open_for":600}`:                           "",
		" {\"open_for\" : 600.0}\r\n":                "",
		`{"open\u005ffor":0,"flow":0.10,"note":"é"}`: "",
		`{"open_for":1,"valves":[{"id":"main"},{}]}`: "",

		`{"open_for":601}`:                     "does not meet the schema's maximum: 600 at /properties/open_for",
		`{"open_for":"600"}`:                   `the schema's type: "integer" at /properties/open_for`,
		`{"open_for":null}`:                    `type: "integer"`,
		`{"open_for":1,"flow":0.1000001}`:      "maximum: 0.1 at",
		`{"open_for":1,"bed":"a\n"}`:           "pattern",
		`{"open_for":1,"valves":[{"id":"1"}]}`: `enum: [1,"main"] at /$defs/valve/properties/id`,
		`{"open_for":1,"valves":[{"x":1}]}`:    "additionalProperties: false at /$defs/valve",
		`{}`:                                   `the schema's required: ["open_for"]`,
		`[{"open_for":1}]`:                     `type: "object"`,

		`{"open_for":9999,"open_for":1}`:                "twice",
		`{"open_for":9999,"open\u005ffor":1}`:           "twice",
		`{"open_for":1,"OPEN_FOR":9999}`:                "two spellings",
		`{"open_for":1,"openFor":9999}`:                 "two spellings",
		`{"open_for":1,"Flow":9999}`:                    `take the key "Flow" for "flow"`,
		`{"open_for":1,"valveſ":9999}`:                  `for "valves"`,
		`{"open_for":1,"x":[{"a":1,"a":2}]}`:            "twice",
		`{"open_for":1,"flow\u0000":9999}`:              "cannot be seen",
		`{"open_for":1,"flow\ud800":9999}`:              "cannot be seen",
		`{"open_for":1,"_method":"DELETE"}`:             "as an order",
		`{"open_for":1,"__proto__":{"flow":9}}`:         "as an order",
		`{"open_for":1,"note":"a\u0000b"}`:              "NUL",
		`{"open_for":9999e-2}`:                          "exponent",
		`{"open_for":-0}`:                               "-0",
		`{"open_for":600.00000000000000001}`:            "more digits",
		`{"open_for":1,"n":9007199254740993}`:           "more digits",
		`{"open_for":1,"flow":0.100000000000000005551}`: "more digits",

		"":                                "not one JSON value",
		"\ufeff" + `{"open_for":1}`:       "not one JSON value",
		`{"open_for":1}{"open_for":9999}`: "not one JSON value",
		`{"open_for":1} x`:                "not one JSON value",
		`{"open_for":01}`:                 "not one JSON value",
		`{"open_for":1/*,"flow":9*/}`:     "not one JSON value",
		"{\"open_for\":1,\"a\":\"\xff\"}": "not one JSON value",

		`{"open_for":1}` + strings.Repeat(" ", MaxBody):                                "larger",
		`{"open_for":1,"x":` + strings.Repeat("[", 40) + strings.Repeat("]", 40) + "}": "nested",
	} {
		if err := s.Check([]byte(body)); want == "" && err != nil || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.80q: got %v, want %q", body, err, want)
		}
	}
}

func TestAMissQuotesNoValue(t *testing.T) {
	s := compile(t, `{"type":"object","properties":{"a":{"anyOf":[{"const":1},{"type":"string","maxLength":2}]},"b: c/d":{"type":"integer"}}}`)
	for body, want := range map[string]string{
		`{"a":"validating private: x"}`: `does not meet the schema's anyOf: [{"const":1},{"maxLength":2,"type":"string"}] at /properties/a`,
		`{"b: c/d":"private"}`:          `does not meet the schema's type: "integer" at /properties/b: c~1d`,
	} {
		if err := s.Check([]byte(body)); fmt.Sprint(err) != want {
			t.Errorf("%s: got %v, want %s", body, err, want)
		}
	}
}

func TestASchemaThatWouldEnforceLessThanItSeemsIsRefused(t *testing.T) {
	for source, want := range map[string]string{
		`{"type":"integer","maximun":6}`:                                       "did you mean maximum?",
		`{"type":"integer","Maximum":6}`:                                       `unknown keyword "Maximum"`,
		`{"type":"object","seconds":{}}`:                                       "goes under properties",
		`{"type":"array","items":{"anyOf":[{"tpye":"string"}]}}`:               "did you mean type?",
		`{"type":"string","format":"date"}`:                                    "not enforced",
		`{"type":"integer","default":5}`:                                       "not enforced",
		`{"type":"object","dependencies":{}}`:                                  "unknown keyword",
		`{"type":"int"}`:                                                       "unknown type",
		`{"type":null}`:                                                        `"null" in quotes`,
		`{"type":[]}`:                                                          "type takes",
		`{"maximum":600}`:                                                      "put type: number beside it",
		`{"type":"string","maximum":600}`:                                      "restricts only the type number",
		`{"properties":{"a":false}}`:                                           "put type: object beside it",
		`{"type":"object","allOf":[{"properties":{"a":{"maximum":1}}}]}`:       "put type: number",
		`{"type":"integer","maximum":"600"}`:                                   "without quotes",
		`{"type":"integer","maximum":null}`:                                    "plain number",
		`{"type":"integer","maximum":9007199254740993}`:                        "plain number",
		`{"type":"integer","multipleOf":0}`:                                    "above 0",
		`{"description":"at most 600"}`:                                        "keywords that restrict the body",
		`{"$defs":{"run":{"type":"integer"}}}`:                                 `"run" has no effect, since no $ref names it`,
		`{"type":"object","$defs":{"run":{"required":["a"],"type":"object"}}}`: `"run" has no effect`,
		`{"enum":[]}`:                                                          "list of values",
		`{"enum":[1e400]}`:                                                     "not exact",
		`{"anyOf":[]}`:                                                         "list of schemas",
		`{"type":"string","maxLength":-1}`:                                     "whole number",
		`{"type":"string","pattern":"(?=a)"}`:                                  "Go's syntax",
		`{"type":"object","required":"a"}`:                                     "list of names",
		`{"type":"object","additionalProperties":"no"}`:                        "takes keywords",
		`{"type":"object","properties":{"a":null}}`:                            "takes keywords",
		`{"type":"object","required":["Flow"],"properties":{"flow":true}}`:     "one spelling",
		`{"type":"array","items":[{"type":"string"}]}`:                         "takes keywords",
		`{"then":false}`:                                                       "without if",
		`{"if":true}`:                                                          "without then",
		`{"$ref":"https://schemas.test/a.json"}`:                               "nothing is fetched",
		`{"$ref":"#"}`:                                                         "nothing is fetched",
		`{"$ref":"#/$defs/a","$defs":{"a":{"not":{"$ref":"#/$defs/a"}}}}`:      "refers to itself",
		`{"$schema":"http://json-schema.org/draft-07/schema#"}`:                "can only be",
		`{}`:   "takes keywords",
		`true`: "takes keywords",
	} {
		if _, err := Compile([]byte(source)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", source, err, want)
		}
	}
}

// Each keyword that a schema may have must refuse something, or the table lists one that the library passes over.
func TestEveryKeywordIsEnforced(t *testing.T) {
	untried := keywordTable()
	for _, row := range [][3]string{
		{`"const":1,"title":"","description":"","$comment":"","$schema":"` + draft + `"`, `1`, `2`},
		{`"enum":[1],"not":{"const":2}`, `1`, `2`},
		{`"$ref":"#/$defs/a","$defs":{"a":{"const":1}}`, `1`, `2`},
		{`"if":{"type":"string"},"then":{"const":"a"}`, `1`, `"b"`},
		{`"if":{"type":"string"},"else":{"const":1}`, `1`, `2`},
		{`"allOf":[{"const":1}]`, `1`, `2`}, {`"anyOf":[{"const":1}]`, `1`, `2`}, {`"oneOf":[true,{"const":2}]`, `1`, `2`},
		{`"type":"number","minimum":1`, `1`, `0`}, {`"type":"number","exclusiveMinimum":1`, `2`, `1`},
		{`"type":"number","maximum":1`, `1`, `2`}, {`"type":"number","exclusiveMaximum":1`, `0`, `1`},
		{`"type":"number","multipleOf":2`, `4`, `3`},
		{`"type":"string","minLength":1`, `"a"`, `""`}, {`"type":"string","maxLength":0`, `""`, `"a"`}, {`"type":"string","pattern":"a"`, `"a"`, `"b"`},
		{`"type":"array","minItems":1`, `[1]`, `[]`}, {`"type":"array","maxItems":0`, `[]`, `[1]`}, {`"type":"array","uniqueItems":true`, `[1]`, `[1,1.0]`},
		{`"type":"array","items":false`, `[]`, `[1]`}, {`"type":"array","unevaluatedItems":false`, `[]`, `[1]`},
		{`"type":"array","prefixItems":[false]`, `[]`, `[1]`},
		{`"type":"array","contains":true,"minContains":2`, `[1,1]`, `[1]`}, {`"type":"array","contains":true,"maxContains":1`, `[1]`, `[1,1]`},
		{`"type":"object","minProperties":1`, `{"a":1}`, `{}`}, {`"type":"object","maxProperties":0`, `{}`, `{"a":1}`},
		{`"type":"object","required":["a"]`, `{"a":null}`, `{}`}, {`"type":"object","dependentRequired":{"a":["b"]}`, `{}`, `{"a":1}`},
		{`"type":"object","additionalProperties":false`, `{}`, `{"a":1}`}, {`"type":"object","unevaluatedProperties":false`, `{}`, `{"a":1}`},
		{`"type":"object","propertyNames":{"maxLength":1}`, `{"a":1}`, `{"ab":1}`}, {`"type":"object","properties":{"a":false}`, `{}`, `{"a":null}`},
		{`"type":"object","patternProperties":{"a":false}`, `{}`, `{"a":1}`}, {`"type":"object","dependentSchemas":{"a":false}`, `{}`, `{"a":1}`},
	} {
		s := compile(t, "{"+row[0]+"}")
		if inside, outside := s.Check([]byte(row[1])), s.Check([]byte(row[2])); inside != nil || outside == nil {
			t.Errorf("%s: %s gets %v, and %s gets %v", row[0], row[1], inside, row[2], outside)
		}
		for name := range s.source.(map[string]any) {
			delete(untried, name)
		}
	}
	if len(untried) > 0 {
		t.Errorf("not tried: %v", untried)
	}
}

// What passes must be inside the bounds for Go's decoder too, which ignores letter case and takes the last of two keys.
func FuzzCheck(f *testing.F) {
	s := compile(f, pump)
	f.Add(`{"open_for":600,"flow":0.1,"valves":[{"id":1}]}`)
	f.Add(`{"open_for":1,"FLOW":5,"Open_for":6e3}`)
	f.Fuzz(func(t *testing.T, body string) {
		if s.Check([]byte(body)) != nil {
			return
		}
		var read struct {
			OpenFor float64 `json:"open_for"`
			Flow    float64
		}
		if err := json.Unmarshal([]byte(body), &read); err != nil || read.OpenFor > 600 || read.Flow > 0.1 {
			t.Errorf("%q passes, and reads as %+v (%v)", body, read, err)
		}
	})
}
