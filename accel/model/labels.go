package model

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/hutch/hutch/internal/text"
)

// MaxLabels is the size of the largest file of labels.
const MaxLabels = 4 << 20

// maxClass bounds a class's number, in a file that gives the numbers.
const maxClass = 1 << 18

// ParseLabels reads one label a line, a JSON list, a JSON object by number, a Hugging Face config.json, or a TensorFlow label map.
// A space is a label too, so no line is trimmed.
func ParseLabels(file []byte) (labels []string, err error) {
	content := text.Decode(file)
	var object map[string]json.RawMessage
	switch {
	case len(content) > MaxLabels:
		return nil, fmt.Errorf("the labels are larger than %d MiB", MaxLabels>>20)
	case !utf8.Valid(file) || bytes.IndexByte(file, 0) >= 0:
		return nil, errors.New("the labels are not UTF-8 text (save them as UTF-8, one a line)")
	case json.Unmarshal([]byte(content), &labels) == nil:
	case json.Unmarshal([]byte(content), &object) == nil:
		labels, err = objectLabels(object, []byte(content))
	case jsonStart.MatchString(content):
		return nil, errors.New("the labels start as JSON, but are not a valid list or object of strings " +
			"(mend the file, remove any comment or fence, or write one label a line)")
	case labelMapItem.MatchString(content):
		labels, err = labelMap(content)
	default:
		lines := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(content)
		labels = strings.Split(strings.TrimRight(lines, "\n"), "\n")
	}
	if err == nil && strings.Join(labels, "") == "" {
		return nil, errors.New("there are no labels in it (write one a line)")
	}
	return labels, err
}

func objectLabels(object map[string]json.RawMessage, whole []byte) ([]string, error) {
	if inner, ok := object["id2label"]; ok {
		whole = inner
	}
	var byNumber map[int]string
	if json.Unmarshal(whole, &byNumber) != nil {
		return nil, errors.New(`it is JSON without labels (give a list, an object such as {"0": "cat"}, or a config.json with id2label)`)
	}
	return inOrder(byNumber)
}

// inOrder leaves an empty label for each number that is missing.
func inOrder(byNumber map[int]string) (labels []string, err error) {
	for number, label := range byNumber {
		if number < 0 || number >= maxClass {
			return nil, fmt.Errorf("a label has the number %d (use 0 to %d)", number, maxClass-1)
		}
		labels = append(labels, make([]string, max(number+1-len(labels), 0))...)
		labels[number] = label
	}
	return labels, nil
}

var (
	// jsonStart looks past comments and a Markdown fence (\x60), after which JSON would pass for lines of labels.
	jsonStart     = regexp.MustCompile(`^\s*(((//|#|\x60{3})[^\r\n]*[\r\n]|/\*(?s:.*?)\*/)\s*)*(\[\s*"[^"\r\n]+"|\{\s*"[^"\r\n]+"\s*:)`)
	labelMapItem  = regexp.MustCompile(`(?m)^\s*item\s*:?\s*\{([^}]*)\}`)
	labelMapField = regexp.MustCompile(`(\w+)\s*:\s*(?:"([^"]*)"|'([^']*)'|(\d+))`)
)

// labelMap reads the .pbtxt file of TensorFlow's detectors.
func labelMap(content string) ([]string, error) {
	byNumber := map[int]string{}
	for _, item := range labelMapItem.FindAllStringSubmatch(content, -1) {
		fields := map[string]string{}
		for _, field := range labelMapField.FindAllStringSubmatch(item[1], -1) {
			if _, seen := fields[field[1]]; !seen { // an item's keypoints have ids too
				fields[field[1]] = field[2] + field[3] + field[4]
			}
		}
		number, err := strconv.Atoi(fields["id"])
		if err != nil {
			return nil, errors.New("an item in the label map has no id")
		}
		byNumber[number] = cmp.Or(fields["display_name"], fields["name"])
	}
	return inOrder(byNumber)
}
