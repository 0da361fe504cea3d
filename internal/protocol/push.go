package protocol

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Push is what precedes the pack in a git-receive-pack request.
type Push struct {
	Commands []Command // never empty
	Options  []string
}

// Command moves a ref between two object ids in lower-case hex. An id of zeros
// means that the ref is absent.
type Command struct{ Old, New, Ref string }

// ReadPush reads commands and push options, and leaves body at the start of the pack.
func ReadPush(body io.Reader) (Push, error) {
	body = io.LimitReader(body, maxBody)
	lines, err := readSection(body)
	if err != nil {
		return Push{}, err
	}
	var push Push
	hasOptions := false
	for _, line := range lines {
		line, capabilities, _ := strings.Cut(line, "\x00")
		hasOptions = hasOptions || slices.Contains(strings.Fields(capabilities), "push-options")
		if id, ok := strings.CutPrefix(line, "shallow "); ok && isObjectID(id) {
			continue
		}
		command, err := parseCommand(line)
		if err != nil {
			return Push{}, err
		}
		push.Commands = append(push.Commands, command)
	}
	if len(push.Commands) == 0 {
		return Push{}, errors.New("the push names no ref (push a branch or a tag)")
	}
	if hasOptions {
		push.Options, err = readSection(body)
	}
	return push, err
}

func parseCommand(line string) (Command, error) {
	if line == "push-cert" {
		return Command{}, errors.New("signed pushes are not judged (push with --no-signed; signed commits are fine)")
	}
	fields := strings.SplitN(line, " ", 4)
	if len(fields) != 3 || !isObjectID(fields[0]) || !isObjectID(fields[1]) || len(fields[0]) != len(fields[1]) {
		return Command{}, fmt.Errorf("%.120q is not a push command (send OLD NEW REF, as git does)", line)
	}
	if !isRefName(fields[2]) {
		return Command{}, fmt.Errorf("%.120q is not a full ref name (use one such as refs/heads/fix)", fields[2])
	}
	return Command{Old: fields[0], New: fields[1], Ref: fields[2]}, nil
}

func isObjectID(s string) bool {
	return (len(s) == 40 || len(s) == 64) && strings.Trim(s, "0123456789abcdef") == ""
}

// isRefName refuses names that could match one branch pattern and reach another branch.
func isRefName(s string) bool {
	return strings.HasPrefix(s, "refs/") && !strings.HasSuffix(s, "/") && utf8.ValidString(s) &&
		!strings.ContainsAny(s, `~^:?*[\`) && !strings.ContainsFunc(s, unicode.IsControl) &&
		!slices.ContainsFunc([]string{"..", "//", "/.", "@{"}, func(bad string) bool { return strings.Contains(s, bad) })
}

var errFraming = errors.New("the commands of the push are damaged or longer than 1 MiB (push fewer refs at once)")

// readSection reads pkt-lines up to a flush.
func readSection(r io.Reader) ([]string, error) {
	var lines []string
	for {
		var head [4]byte
		if _, err := io.ReadFull(r, head[:]); err != nil {
			return nil, errFraming
		}
		size, err := strconv.ParseUint(string(head[:]), 16, 16)
		if err == nil && size == 0 {
			return lines, nil
		}
		if err != nil || size < 4 {
			return nil, errFraming
		}
		line := make([]byte, size-4)
		if _, err := io.ReadFull(r, line); err != nil {
			return nil, errFraming
		}
		lines = append(lines, strings.TrimSuffix(string(line), "\n"))
	}
}
