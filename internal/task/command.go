package task

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
)

// Command is what a step runs: a string or a list, in YAML and in JSON.
type Command struct {
	// Script is run by /bin/sh -c in /task.
	Script string
	// Args, if there is no Script, are run without a shell, after the image's entrypoint and in
	// its working folder. None at all means the image's own command.
	Args []string
}

// maxArgument is the longest argument or environment entry that Linux starts a program with.
const maxArgument = 128<<10 - 1

// Variant implements yamlfile.Union.
func (c *Command) Variant(list bool) any {
	if list {
		return &c.Args
	}
	return &c.Script
}

func (c Command) MarshalJSON() ([]byte, error) {
	if c.Script != "" {
		return json.Marshal(c.Script)
	}
	return json.Marshal(append([]string{}, c.Args...))
}

func (c *Command) UnmarshalJSON(data []byte) error {
	*c = Command{}
	err := json.Unmarshal(data, c.Variant(bytes.HasPrefix(data, []byte("["))))
	if err != nil || c.Script == "" && c.Args == nil {
		return errors.New("run takes a command, as a string or a list of strings")
	}
	return nil
}

func (c Command) check() error {
	if c.Script != "" && len(c.Args) > 0 {
		return errors.New("run is both a string and a list (give one)")
	}
	return checkArguments("run", append(slices.Clip(c.Args), c.Script)...)
}

func checkArguments(key string, arguments ...string) error {
	for _, argument := range arguments {
		if strings.Contains(argument, "\x00") {
			return errors.New(key + " holds a NUL (remove it)")
		}
		if len(argument) > maxArgument {
			return errors.New(key + " is longer than the 128KiB that Linux passes to a program (put the text in a file under inputs)")
		}
	}
	return nil
}
