package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/yamlfile"
)

const (
	draft = "https://json-schema.org/draft/2020-12/schema"
	// maxParts bounds the subschemas, with each $ref written out, and so the work of a check.
	maxParts = 1000
)

var typeNames = []string{"object", "array", "string", "integer", "number", "boolean", "null"}

// keyword says what one takes, and where it has an effect.
type keyword struct {
	takes   shape
	applies string // the type of the values that it restricts; empty for all
	needs   string // a keyword without which it does nothing
}

type shape int

const (
	aText shape = iota
	aFlag
	aNumber
	aCount
	aPattern
	aValue
	someValues
	someTypes
	someNames
	namesByName
	aReference
	aChild         // a schema for a part of the value
	someChildren   // a list of those
	childrenByName // by a property's name
	childrenByPattern
	aCondition // a schema for the same value
	someConditions
	conditionsByName
	definitions
)

// keywordTable has each keyword that the library enforces. It is made when it is needed, since most nodes have no schema.
func keywordTable() map[string]keyword {
	table := map[string]keyword{
		"then": {takes: aCondition, needs: "if"}, "else": {takes: aCondition, needs: "if"},
		"minContains": {aCount, "array", "contains"}, "maxContains": {aCount, "array", "contains"},
	}
	add := func(takes shape, applies, names string) {
		for name := range strings.FieldsSeq(names) {
			table[name] = keyword{takes: takes, applies: applies}
		}
	}
	add(aText, "", "$schema $comment title description")
	add(definitions, "", "$defs")
	add(aReference, "", "$ref")
	add(someTypes, "", "type")
	add(aValue, "", "const")
	add(someValues, "", "enum")
	add(aCondition, "", "not if")
	add(someConditions, "", "allOf anyOf oneOf")
	add(aNumber, "number", "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf")
	add(aCount, "string", "minLength maxLength")
	add(aPattern, "string", "pattern")
	add(aCount, "array", "minItems maxItems")
	add(aFlag, "array", "uniqueItems")
	add(aChild, "array", "items contains unevaluatedItems")
	add(someChildren, "array", "prefixItems")
	add(aCount, "object", "minProperties maxProperties")
	add(someNames, "object", "required")
	add(namesByName, "object", "dependentRequired")
	add(aChild, "object", "additionalProperties unevaluatedProperties propertyNames")
	add(childrenByName, "object", "properties")
	add(childrenByPattern, "object", "patternProperties")
	add(conditionsByName, "object", "dependentSchemas")
	return table
}

// linter refuses what the library would pass over in silence.
type linter struct {
	defs  map[string]any
	names map[string]string // the properties that it has met, by foldKey
	used  map[string]bool   // the defs that a $ref names
	table map[string]keyword
	parts int
}

// root checks a whole schema.
func (l *linter) root(keywords map[string]any) error {
	if err := l.schema(keywords, nil, 0); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(l.defs)) {
		if !l.used[name] {
			return yamlfile.At(fmt.Errorf("%.64q has no effect, since no $ref names it (add one, or remove it)", name), "$defs", name)
		}
	}
	for name := range keywords {
		if takes := l.table[name].takes; takes != aText && takes != definitions {
			return nil
		}
	}
	return errors.New("a schema takes keywords that restrict the body, as in {type: object, required: [seconds]}")
}

// schema checks one subschema. The value that it is for is known to have one of the types, if any are given.
func (l *linter) schema(value any, types []string, depth int) error {
	l.parts++
	keywords, isObject := value.(map[string]any)
	_, isFlag := value.(bool)
	switch {
	case l.parts > maxParts || depth > maxDepth:
		return fmt.Errorf("the schema refers to itself, or has more than %d parts or %d levels (simplify it)", maxParts, maxDepth)
	case !isObject && !isFlag:
		return errors.New("a schema takes keywords, as in {type: integer, maximum: 600}")
	}
	names := slices.Sorted(maps.Keys(keywords))
	for _, name := range names {
		if _, known := l.table[name]; !known {
			return yamlfile.At(l.unknown(name), name)
		}
	}
	if given, has := keywords["type"]; has {
		var err error
		if types, err = readTypes(given); err != nil {
			return yamlfile.At(err, "type")
		}
	}
	for _, name := range names {
		err := l.checkPlace(name, keywords, types, depth)
		if err == nil {
			err = l.checkValue(name, keywords[name], types, depth+1)
		}
		if err != nil {
			return yamlfile.At(err, name)
		}
	}
	return nil
}

func (l *linter) unknown(name string) error {
	switch {
	case name == "format":
		return errors.New("the schema's keyword format is not enforced (use pattern)")
	case slices.Contains(strings.Fields("default examples deprecated readOnly writeOnly contentEncoding contentMediaType contentSchema $id"), name):
		return fmt.Errorf("the schema's keyword %s is not enforced (remove it)", name)
	}
	hint := "remove it; a property's name goes under properties"
	if nearest := text.Nearest(name, slices.Sorted(maps.Keys(l.table))); nearest != "" {
		hint = "did you mean " + nearest + "?"
	}
	return fmt.Errorf("unknown keyword %.64q in the schema (%s)", name, hint)
}

// checkPlace refuses a keyword that would have no effect, or that a value of another type would slip past.
func (l *linter) checkPlace(name string, keywords map[string]any, types []string, depth int) error {
	k := l.table[name]
	has := func(other string) bool {
		_, found := keywords[other]
		return found
	}
	fits := slices.Contains(types, k.applies) || k.applies == "number" && slices.Contains(types, "integer")
	switch {
	case k.applies != "" && !fits:
		return fmt.Errorf("%s restricts only the type %s, and lets any other through (put type: %[2]s beside it)", name, k.applies)
	case k.needs != "" && !has(k.needs):
		return fmt.Errorf("%s has no effect without %s (add that)", name, k.needs)
	case name == "if" && !has("then") && !has("else"):
		return errors.New("if has no effect without then or else (add one)")
	case (name == "$defs" || name == "$schema") && depth > 0:
		return fmt.Errorf("%s belongs at the top of the schema", name)
	case name == "$schema" && keywords[name] != draft:
		return errors.New("$schema can only be " + draft + " (remove it)")
	}
	return nil
}

func (l *linter) checkValue(name string, value any, types []string, depth int) error {
	wants := func(fits bool, what string) error {
		if fits {
			return nil
		}
		return fmt.Errorf("%s takes %s", name, what)
	}
	words, isText := value.(string)
	items, _ := value.([]any)
	written, _ := value.(json.Number)
	number, exact := exactNumber(written)
	switch takes := l.table[name].takes; takes {
	case aText:
		return wants(isText, "text")
	case aFlag:
		return wants(value == true || value == false, "true or false")
	case aNumber:
		if name == "multipleOf" {
			return wants(exact && number > 0, "a plain number above 0")
		}
		return wants(exact, "a plain number of at most 15 digits, without quotes")
	case aCount:
		return wants(exact && number >= 0 && number <= math.MaxInt32 && number == math.Trunc(number), "a whole number, without quotes")
	case aPattern:
		if !isText {
			return wants(false, "a regular expression in quotes")
		}
		return checkPattern(words)
	case aValue:
		return l.literal(value)
	case someValues:
		return errors.Join(wants(len(items) > 0, "a list of values"), l.literal(items))
	case someNames:
		return l.nameList(name, value)
	case aReference:
		target, local := strings.CutPrefix(words, "#/$defs/")
		if !local || l.defs[target] == nil || strings.ContainsAny(target, "/~%") {
			return wants(false, `"#/$defs/NAME", in quotes, for a NAME under $defs; nothing is fetched`)
		}
		l.used[target] = true
		return l.schema(l.defs[target], types, depth)
	case aChild:
		if name == "propertyNames" {
			return l.schema(value, []string{"string"}, depth)
		}
		return l.schema(value, nil, depth)
	case aCondition:
		return l.schema(value, types, depth)
	case someChildren, someConditions:
		if takes == someChildren {
			types = nil
		}
		for i, item := range items {
			if err := l.schema(item, types, depth); err != nil {
				return yamlfile.At(err, i)
			}
		}
		return wants(len(items) > 0, "a list of schemas")
	case someTypes:
		return nil // schema has read it
	default:
		return l.members(name, value, types, depth)
	}
}

// members checks a keyword that takes keys and values.
func (l *linter) members(name string, value any, types []string, depth int) error {
	members, isObject := value.(map[string]any)
	if !isObject {
		return fmt.Errorf("%s takes keys and values", name)
	}
	takes := l.table[name].takes
	if takes != conditionsByName {
		types = nil
	}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		var err error
		if takes == childrenByPattern {
			err = checkPattern(key)
		} else if takes != definitions {
			err = l.name(key)
		}
		if err == nil && takes == namesByName {
			err = l.nameList(name, members[key])
		} else if err == nil {
			err = l.schema(members[key], types, depth)
		}
		if err != nil {
			return yamlfile.At(err, key)
		}
	}
	return nil
}

func (l *linter) nameList(keyword string, value any) error {
	items, isList := value.([]any)
	for _, item := range items {
		name, isText := item.(string)
		isList = isList && isText
		if err := l.name(name); err != nil {
			return err
		}
	}
	if !isList {
		return fmt.Errorf("%s takes a list of names, as in [seconds] (put a name that is a number in quotes)", keyword)
	}
	return nil
}

// name notes a property, so that a body cannot slip it past the schema in another spelling.
func (l *linter) name(property string) error {
	if other, met := l.names[foldKey(property)]; met && other != property {
		return fmt.Errorf("some servers take the property %.40q for %.40q (use one spelling)", property, other)
	}
	l.names[foldKey(property)] = property
	return nil
}

// literal checks a value of const or enum.
func (l *linter) literal(value any) (err error) {
	switch value := value.(type) {
	case json.Number:
		if _, exact := exactNumber(value); !exact {
			return fmt.Errorf("the number %.40s is not exact for every reader (write at most 15 digits, and no exponent)", value)
		}
	case []any:
		for i := 0; i < len(value) && err == nil; i++ {
			err = yamlfile.At(l.literal(value[i]), i)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if err = errors.Join(l.name(key), l.literal(value[key])); err != nil {
				return yamlfile.At(err, key)
			}
		}
	}
	return err
}

func readTypes(given any) (types []string, _ error) {
	items, _ := given.([]any)
	if len(items) == 0 {
		items = []any{given}
	}
	for _, item := range items {
		name, isText := item.(string)
		if !isText {
			return nil, errors.New(`type takes the name of one, or a list of them (write "null" in quotes)`)
		}
		if !slices.Contains(typeNames, name) {
			return nil, fmt.Errorf("unknown type %.64q in the schema (%s)", name, text.Hint(name, typeNames))
		}
		types = append(types, name)
	}
	return types, nil
}

func checkPattern(pattern string) error {
	if _, err := regexp.Compile(pattern); err != nil {
		return fmt.Errorf("the pattern %.64q is not in Go's syntax: %s", pattern, text.Line(text.Clip(err.Error(), 120)))
	}
	return nil
}
