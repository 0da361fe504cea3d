package guest

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/signal"
	"path"
	"strconv"
	"strings"
	"syscall"

	"github.com/hutch/hutch/internal/archive"
)

const runUsage = "usage, inside a task: hutch-guest run [flags] FILE | [flags] -- COMMAND [ARGUMENT...]"

// hutchFailed is the exit code when hutch itself fails, and so the child has none.
const hutchFailed exitCode = 125

// childRequest asks the node for a child task. Spec is untyped, since only the node knows a task's keys and checks them.
type childRequest struct {
	Spec    map[string]any `json:"spec"`
	Inherit bool           `json:"inherit,omitempty"`
	Secrets []string       `json:"secrets,omitempty"`

	inputs []string
	out    string
}

type childTask struct {
	ID, Reason string
	ExitCode   exitCode `json:"exit_code"`
}

// runCommand runs a task in a VM of its own, prints its output, and exits as it did.
func runCommand(args []string) error {
	request, err := parseRun(args)
	if err == nil {
		err = request.run()
	}
	if errors.Is(err, flag.ErrHelp) {
		return nil
	}
	if code := exitCode(0); !errors.As(err, &code) {
		fmt.Fprintln(os.Stderr, "hutch-guest:", err)
		return hutchFailed
	}
	return err
}

func parseRun(args []string) (*childRequest, error) {
	r := &childRequest{Spec: map[string]any{}}
	var changes []func() error // flags override the file, but are parsed before it
	flags := flag.NewFlagSet("run", flag.ContinueOnError)
	add := func(name, usage string, apply func(value string) error) {
		flags.Func(name, usage, func(value string) error {
			changes = append(changes, func() error { return apply(value) })
			return nil
		})
	}
	for _, key := range []string{"name", "image", "memory", "disk", "timeout", "priority", "energy", "user"} {
		add(key, "the child's "+key+", as in a task file", func(value string) error { r.Spec[key] = value; return nil })
	}
	for _, key := range []string{"read", "write", "deny", "tcp", "websocket", "infer", "source"} {
		add(key, "add a "+key+" line to its grants", func(value string) error { r.add("grants", map[string]any{key: value}); return nil })
	}
	add("cpus", "its virtual CPUs", func(value string) (err error) { r.Spec["cpus"], err = strconv.Atoi(value); return err })
	add("use", "add a preset's grants", func(value string) error { r.add("use", value); return nil })
	add("secret", "add one of this task's secrets to the lines for its hosts", func(value string) error { r.Secrets = append(r.Secrets, value); return nil })
	add("in", "copy a file or folder into its /task", func(value string) error { r.inputs = append(r.inputs, value); return nil })
	add("e", "set NAME=VALUE, or pass NAME on", r.setVariable)
	flags.BoolVar(&r.Inherit, "inherit", false, "give it all of this task's grants")
	flags.StringVar(&r.out, "out", "", "copy its /out into this folder")
	flags.SetOutput(io.Discard)
	if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
		fmt.Println(runUsage)
		flags.SetOutput(os.Stdout)
		flags.PrintDefaults()
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("%w (see hutch-guest run --help)", err)
	}

	switch rest := flags.Args(); {
	case len(rest) > 0 && len(rest) < len(args) && args[len(args)-len(rest)-1] == "--":
		r.add("steps", map[string]any{"run": rest})
	case len(rest) == 1:
		if err := r.readFile(rest[0]); err != nil {
			return nil, err
		}
	default:
		return nil, errors.New(runUsage)
	}
	for _, change := range changes {
		if err := change(); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (r *childRequest) add(key string, item any) {
	list, _ := r.Spec[key].([]any)
	r.Spec[key] = append(list, item)
}

func (r *childRequest) setVariable(entry string) error {
	name, value, given := strings.Cut(entry, "=")
	if !given {
		if value, given = os.LookupEnv(name); !given {
			return fmt.Errorf("-e %s: it is not set; write -e %[1]s=VALUE", name)
		}
	}
	env, _ := r.Spec["env"].(map[string]any)
	if env == nil {
		env = map[string]any{}
	}
	env[name], r.Spec["env"] = value, env
	return nil
}

// readFile has the node parse a task file. The paths of its inputs are relative to that file.
func (r *childRequest) readFile(name string) error {
	content, err := os.ReadFile(name)
	if err != nil {
		return fmt.Errorf("%w (to run a command, write: hutch-guest run -- %s)", err, name)
	}
	send := func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	}
	if err := callSelf("POST", "/parse?name="+url.QueryEscape(name), send, decodeInto(&r.Spec)); err != nil {
		return err
	}
	inputs, _ := r.Spec["inputs"].([]any)
	for _, input := range inputs {
		source := fmt.Sprint(input)
		if !path.IsAbs(source) {
			source = path.Dir(name) + "/" + source
		}
		r.inputs = append(r.inputs, source)
	}
	return nil
}

func (r *childRequest) send(w io.Writer) error {
	if err := json.NewEncoder(w).Encode(r); err != nil || len(r.inputs) == 0 {
		return err
	}
	packer := archive.NewPacker(w)
	for _, input := range r.inputs {
		name := path.Base(input)
		if name == ".." || name == "/" {
			name = "."
		}
		if err := packer.Add(input, name); err != nil {
			return fmt.Errorf("input: %w", err)
		}
	}
	return packer.Close()
}

func (r *childRequest) run() error {
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, os.Interrupt, syscall.SIGTERM)
	var child childTask
	if err := callSelf("POST", "/children", r.send, decodeInto(&child)); err != nil {
		return err
	}
	route := "/children/" + child.ID
	go func() {
		<-interrupted
		signal.Stop(interrupted)                        // a second signal ends this command at once
		_ = callSelf("DELETE", route, nil, discardBody) // the wait below reports the outcome
	}()
	// This was the reason that the child is queued. The next reply may have no reason to overwrite it with.
	child.Reason = ""
	if err := callSelf("GET", route+"?wait", nil, decodeInto(&child)); err != nil {
		return err
	}
	err := errors.Join(callSelf("GET", route+"/stderr", nil, copyOnce(os.Stderr)), callSelf("GET", route+"/stdout", nil, copyOnce(os.Stdout)))
	if err == nil && r.out != "" {
		err = callSelf("GET", route+"/outputs", nil, func(tar io.Reader) error { return archive.Unpack(tar, r.out, nil) })
	}
	if err != nil {
		return err
	}
	if child.Reason != "" {
		fmt.Fprintf(os.Stderr, "hutch-guest: child %s: %s\n", child.ID, child.Reason)
	}
	return child.ExitCode
}
