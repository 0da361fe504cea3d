package preview

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
)

// fieldNames covers the kinds that are never sent for a dry run, and so never come back as JSON.
var fieldNames = map[string]string{
	"DeleteOptions.1": "gracePeriodSeconds", "DeleteOptions.2.1": "preconditions.uid",
	"DeleteOptions.2.2": "preconditions.resourceVersion", "DeleteOptions.3": "orphanDependents",
	"DeleteOptions.4": "propagationPolicy", "DeleteOptions.5": "dryRun",
	"Eviction.1.1": "metadata.name", "Eviction.1.3": "metadata.namespace",
	"Eviction.2.1": "gracePeriodSeconds", "Eviction.2.4": "propagationPolicy", "Eviction.2.5": "dryRun",
	"TokenRequest.2.1": "audiences", "TokenRequest.2.4": "expirationSeconds",
}

// describeProtobuf lists the values in a body of Kubernetes' protobuf form,
// under field numbers where their names are not known.
func describeProtobuf(body []byte) (string, bool) {
	kind, message, rest, ok := openProtobuf(body)
	if !ok {
		return "", false
	}
	kind = brief(kind)
	var out strings.Builder
	fmt.Fprintf(&out, "%s, in protobuf\n", kind)
	listProtobuf(&out, kind, "", message)
	listProtobuf(&out, "", "envelope.", rest) // a repeated field would replace the message
	return out.String(), true
}

// openProtobuf returns the message in Kubernetes' envelope, and the envelope's fields after it.
func openProtobuf(body []byte) (kind string, message, rest []protobufField, ok bool) {
	body, hasMagic := bytes.CutPrefix(body, []byte("k8s\x00"))
	envelope, ok := splitProtobuf(body)
	if !hasMagic || !ok || len(envelope) < 2 || envelope[0].number != 1 || envelope[1].number != 2 {
		return "", nil, nil, false
	}
	typeMeta, typeOK := splitProtobuf(envelope[0].data)
	message, messageOK := splitProtobuf(envelope[1].data)
	if !typeOK || !messageOK || len(typeMeta) != 2 {
		return "", nil, nil, false
	}
	return string(typeMeta[1].data), message, envelope[2:], true
}

func listProtobuf(out *strings.Builder, kind, prefix string, message []protobufField) {
	for _, field := range message {
		path := prefix + strconv.Itoa(int(field.number))
		name, known := fieldNames[kind+"."+path]
		if !known {
			name = "field " + path
		}
		switch {
		case out.Len() > maxText: // the page will say that it is cut
			return
		case !field.hasData:
			fmt.Fprintf(out, "%s: %d\n", name, int64(field.integer))
		case len(field.data) == 0:
		default:
			isText := utf8.Valid(field.data) && !bytes.ContainsFunc(field.data, unicode.IsControl)
			if nested, ok := splitProtobuf(field.data); ok && !isText && strings.Count(path, ".") < maxOutlineDepth {
				listProtobuf(out, kind, path+".", nested)
			} else {
				fmt.Fprintf(out, "%s: %q\n", name, field.data)
			}
		}
	}
}

type protobufField struct {
	number  protowire.Number
	integer uint64
	hasData bool
	data    []byte
}

func (f protobufField) isSet() bool { return f.integer != 0 || len(f.data) > 0 }

// splitProtobuf knows the two wire types that Kubernetes uses.
func splitProtobuf(message []byte) (fields []protobufField, ok bool) {
	const maxFields = 4096
	for len(message) > 0 {
		number, kind, tagSize := protowire.ConsumeTag(message)
		if tagSize < 0 || len(fields) == maxFields {
			return nil, false
		}
		field, valueSize := protobufField{number: number, hasData: kind == protowire.BytesType}, -1
		switch kind {
		case protowire.VarintType:
			field.integer, valueSize = protowire.ConsumeVarint(message[tagSize:])
		case protowire.BytesType:
			field.data, valueSize = protowire.ConsumeBytes(message[tagSize:])
		}
		if valueSize < 0 {
			return nil, false
		}
		fields, message = append(fields, field), message[tagSize+valueSize:]
	}
	return fields, true
}
