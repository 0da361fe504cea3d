package preview

import (
	"encoding/base64"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/hutch/hutch/internal/protocol"
)

// sentObject is what a rehearsal needs to know of a write's body, as far as that can be read without the server's schemas.
type sentObject struct {
	read                  bool // the fields below could be looked for
	name, resourceVersion string
	dryRun                bool   // among the options of a DELETE
	whole                 object // nil unless all of it was read, and in the one way that the server reads it
}

func readSentObject(w Write) sentObject {
	body, cut, err := readUpTo(w.body(), maxKubeReply)
	switch {
	case cut || err != nil || len(w.Header.Values("Content-Encoding")) > 0:
		return sentObject{}
	case len(body) == 0:
		return sentObject{read: true}
	case strings.HasPrefix(w.Header.Get("Content-Type"), "application/vnd.kubernetes.protobuf"):
		return readSentProtobuf(body)
	case !protocol.HasUniqueKeys(body):
		return sentObject{}
	}
	o := decode(body)
	sent := sentObject{
		read: o != nil, name: textAt(o, "metadata", "name"), resourceVersion: textAt(o, "metadata", "resourceVersion"), dryRun: len(listAt(o, "dryRun")) > 0,
	}
	if textAt(o, "kind") != "" && sent.name != "" {
		sent.whole = o
	}
	return sent
}

// inNamespace is the object as the server would store it, but for defaults.
func (s sentObject) inNamespace(namespace string) object {
	o := clone(s.whole)
	if namespace != "" {
		objectAt(o, "metadata")["namespace"] = namespace
	}
	if plain := objectAt(o, "stringData"); plain != nil && textAt(o, "kind") == "Secret" {
		data := keysOf(objectAt(o, "data"), nil)
		for key := range plain {
			data[key] = base64.StdEncoding.EncodeToString([]byte(textAt(plain, key)))
		}
		o["data"] = data
		delete(o, "stringData")
	}
	return o
}

// The names of the protobuf fields that are read, by number. Of whole objects, only the two kinds are read in which helm keeps its releases.
var (
	metadataFields = map[protowire.Number]string{1: "name", 3: "namespace", 6: "resourceVersion", 11: "labels", 12: "annotations"}
	contentFields  = map[string]map[protowire.Number]string{
		"Secret":    {1: "metadata", 2: "data", 3: "type", 4: "stringData"},
		"ConfigMap": {1: "metadata", 2: "data"},
	}
)

func readSentProtobuf(body []byte) sentObject {
	kind, message, rest, ok := openProtobuf(body)
	if !ok || slices.ContainsFunc(rest, protobufField.isSet) {
		return sentObject{}
	}
	if kind == "DeleteOptions" {
		const dryRun = 5
		return sentObject{read: true, dryRun: slices.ContainsFunc(message, func(f protobufField) bool { return f.number == dryRun && f.isSet() })}
	}
	o, metadata := object{"apiVersion": "v1", "kind": kind}, object{}
	complete := contentFields[kind] != nil
	for _, field := range message {
		if field.number != 1 {
			complete = setField(o, contentFields[kind][field.number], field, kind == "Secret") && complete
			continue
		}
		inner, ok := splitProtobuf(field.data)
		if !ok {
			return sentObject{}
		}
		for _, field := range inner {
			complete = setField(metadata, metadataFields[field.number], field, false) && complete
		}
	}
	o["metadata"] = metadata
	sent := sentObject{read: true, name: textAt(metadata, "name"), resourceVersion: textAt(metadata, "resourceVersion")}
	if complete {
		sent.whole = o
	}
	return sent
}

// setField adds a text, or one entry of a map, to an object. It reports false for a value that it does not understand.
func setField(o object, name string, field protobufField, dataIsBinary bool) bool {
	switch name {
	case "":
		return !field.isSet()
	case "name", "namespace", "resourceVersion", "type":
		delete(o, name)
		if field.isSet() {
			o[name] = string(field.data)
		}
		return true
	}
	entry, ok := splitProtobuf(field.data)
	if !ok || len(entry) != 2 || entry[0].number != 1 || entry[1].number != 2 {
		return false
	}
	value := string(entry[1].data)
	if dataIsBinary && name == "data" {
		value = base64.StdEncoding.EncodeToString(entry[1].data)
	}
	if o[name] == nil {
		o[name] = object{}
	}
	objectAt(o, name)[string(entry[0].data)] = value
	return true
}
