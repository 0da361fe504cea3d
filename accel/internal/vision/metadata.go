package vision

import (
	"regexp"
	"strconv"
	"strings"
)

// Metadata is what Ultralytics' exporters, for YOLOv5 and later, note in a model's file.
type Metadata struct {
	yolo   bool
	task   string // detect, segment, pose, obb or classify; YOLOv5 does not say
	size   string // WIDTHxHEIGHT
	labels []string
	rtdetr bool
}

var (
	// pythonString matches a string in a list or dictionary as Python prints it.
	pythonString = regexp.MustCompile(`'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"`)
	pythonSize   = regexp.MustCompile(`^[\[(](\d+), *(\d+)[\])]$`)
)

// ReadMetadata takes a function that returns "" for a key that the model lacks.
func ReadMetadata(value func(key string) string) Metadata {
	m := Metadata{task: value("task"), rtdetr: strings.Contains(strings.ToLower(value("description")), "rtdetr") || value("head") == "RTDETRDecoder"}
	for _, quoted := range pythonString.FindAllString(value("names"), -1) {
		m.labels = append(m.labels, unquote(quoted))
	}
	if len(m.labels) == 0 || value("stride") == "" {
		return Metadata{}
	}
	m.yolo = true
	if size := pythonSize.FindStringSubmatch(value("imgsz")); size != nil {
		m.size = size[2] + "x" + size[1]
	}
	return m
}

func unquote(quoted string) string {
	var plain strings.Builder
	for rest := quoted[1 : len(quoted)-1]; rest != ""; {
		letter, _, tail, err := strconv.UnquoteChar(rest, quoted[0])
		if err != nil {
			return quoted[1 : len(quoted)-1]
		}
		plain.WriteRune(letter)
		rest = tail
	}
	return plain.String()
}
