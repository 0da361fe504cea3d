package yamlfile

import (
	"errors"
	"fmt"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// lineError is a fault whose line is known.
type lineError struct {
	line int
	err  error
}

func (e *lineError) Error() string { return e.err.Error() }
func (e *lineError) Unwrap() error { return e.err }

func errorAt(line int, format string, args ...any) error {
	return &lineError{line, fmt.Errorf(format, args...)}
}

// pathError is a fault in the value that some keys and indices lead to.
type pathError struct {
	path []any
	err  error
}

func (e *pathError) Error() string { return e.err.Error() }
func (e *pathError) Unwrap() error { return e.err }

// At says which part of a value err is about, by keys (strings) and list indices (ints), so that
// Decode can give its line. The text of err stays as it is, and nil stays nil.
func At(err error, path ...any) error {
	if err == nil {
		return nil
	}
	return &pathError{path, err}
}

// Locate adds the file's name and line to an error from At that was found after decoding.
func Locate(name string, data []byte, err error) error {
	if root, _ := parse(data); root != nil {
		err = locate(root.Content[0], err)
	}
	return inFile(name, err)
}

// locate follows the paths in err down from node, as far as they lead.
func locate(node *yaml.Node, err error) error {
	line := node.Line
	for next := err; ; {
		var marked *pathError
		if !errors.As(next, &marked) {
			return &lineError{line, err}
		}
		for _, step := range marked.path {
			label, value := child(node, step)
			if value == nil {
				return &lineError{line, err}
			}
			line, node = label.Line, value
		}
		next = marked.err
	}
}

// child finds a key or an index. The label is the key's node, or the item itself.
func child(node *yaml.Node, step any) (label, value *yaml.Node) {
	node = resolve(node)
	if index, ok := step.(int); ok {
		if node.Kind == yaml.SequenceNode && index < len(node.Content) {
			return node.Content[index], node.Content[index]
		}
		return node, node // a lone value in place of a list
	}
	for i := 0; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
		key := node.Content[i]
		if key.Value == step || label == nil && foldKey(key.Value) == foldKey(fmt.Sprint(step)) {
			label, value = key, node.Content[i+1]
		}
	}
	return label, value
}

func inFile(name string, err error) error {
	if err == nil {
		return nil
	}
	if at := (*lineError)(nil); errors.As(err, &at) {
		name += ":" + strconv.Itoa(at.line)
	}
	return fmt.Errorf("%s: %w", name, err)
}
