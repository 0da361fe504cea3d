package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/internal/transfer"
	"github.com/hutch/hutch/internal/units"
)

// taskFlags describe a task, wherever it is to run: task gives its spec, and packInputs the tar of its inputs.
type taskFlags struct {
	grantFlags
	spec                       task.Spec
	env                        []string
	entrypoint                 string
	checkpoints, noCheckpoints bool
}

func (f *taskFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.spec.Name, "name", "", "a name for the task")
	flags.StringVar(&f.spec.Image, "image", "", "base (the default), python, an imported name, or an OCI reference")
	flags.IntVar(&f.spec.CPUs, "cpus", 0, "virtual CPUs (default 1)")
	flags.Var(&f.spec.Memory, "memory", "the VM's memory (default 256MiB)")
	flags.Var(&f.spec.Disk, "disk", "a scratch disk for files, which else live in memory")
	flags.Var(&f.spec.Timeout, "timeout", "the running time allowed (default 1h)")
	flags.StringVar(&f.spec.Priority, "priority", "", "low, normal or high")
	flags.Var(&f.spec.Energy, "energy", "the energy allowed, such as 2Wh")
	flags.Lookup("energy").DefValue = "" // no cap, which is not 0Wh
	flags.Var(&f.spec.Every, "every", "keep the task on the node under its name, and repeat it at this interval")
	flags.StringVar(&f.spec.At, "at", "", "keep the task on the node, and run it at these cron times, such as '0 6 * * *'")
	flags.StringVar(&f.spec.Timezone, "timezone", "", "the time zone of --at, such as Europe/Berlin (default: the node's)")
	flags.StringSliceVar(&f.spec.On, "on", nil, "keep the task on the node, and run it when this source changes")
	flags.Var(&f.spec.Cooldown, "cooldown", "the least time between two runs that --on starts (default 1s)")
	flags.Var(&f.spec.State, "state", "carry /state, up to this size, from one successful run of this name to the next")
	flags.StringVarP(&f.spec.User, "user", "u", "", "run as this user, not as the image's")
	flags.StringVar(&f.entrypoint, "entrypoint", "", "replace the image's entrypoint; '' removes it")
	flags.StringArrayVarP(&f.env, "env", "e", nil, "set NAME=VALUE, or pass NAME on; the task can read it, so not for secrets")
	flags.StringArrayVar(&f.spec.Inputs, "in", nil, "copy a file or folder into /task")
	flags.StringSliceVar(&f.spec.Use, "use", nil, "add a preset's grants: "+strings.Join(grant.PresetNames(), ", "))
	flags.BoolVar(&f.noCheckpoints, "no-checkpoints", false, "take no checkpoint after each step")
	flags.BoolVar(&f.checkpoints, "checkpoints", false, "take a checkpoint after each step, even in a schedule")
	flags.StringArrayVar(&f.sources, "source", nil, "copy one of the node's sources to /task/sources/NAME")
	f.add(flags)
}

// task is the file or the command, with the flags over it.
func (f *taskFlags) task(cmd *cobra.Command, args []string) (spec *task.Spec, err error) {
	switch dash := cmd.ArgsLenAtDash(); {
	case len(args) > 0 && dash == 0, len(args) == 0 && f.spec.Image != "":
		spec = &task.Spec{Steps: []task.Step{{Run: task.Command{Args: args}}}}
	case dash < 0 && len(args) == 1:
		if spec, err = readTask(args[0]); err != nil {
			return nil, err
		}
	default:
		return nil, errors.New("give one task file, or a command after --, as in: hutch run -- echo hello")
	}
	return spec, f.addToTask(cmd, spec)
}

// addToTask puts the flags over a task, and checks the result.
func (f *taskFlags) addToTask(cmd *cobra.Command, spec *task.Spec) (err error) {
	for _, name := range []string{"cpus", "memory", "timeout", "energy", "every", "cooldown", "state"} {
		if flag := cmd.Flag(name); flag.Changed && strings.Trim(flag.Value.String(), "0sBJWhm") == "" {
			return fmt.Errorf("--%s must be more than 0", name)
		}
	}
	if cmd.Flag("at").Changed && f.spec.At == "" || cmd.Flag("on").Changed && len(f.spec.On) == 0 {
		return errors.New("--at and --on need a value")
	}
	override(spec, f.spec)
	if f.noCheckpoints || cmd.Flag("checkpoints").Changed {
		spec.Checkpoints = new(f.checkpoints && !f.noCheckpoints)
	}
	if cmd.Flag("entrypoint").Changed {
		spec.Entrypoint = &[]string{}
		if f.entrypoint != "" {
			*spec.Entrypoint = []string{f.entrypoint}
		}
	}
	env, err := parseEnv(f.env)
	if err != nil {
		return err
	}
	if spec.Env == nil {
		spec.Env = map[string]string{}
	}
	maps.Copy(spec.Env, env)
	if spec.Grants, err = f.rules(spec.Grants); err != nil {
		return err
	}
	return cmp.Or(spec.Validate(), spec.CheckNamed())
}

// override puts what flags have set over a task file.
func override(spec *task.Spec, over task.Spec) {
	spec.Name, spec.Image, spec.User = cmp.Or(over.Name, spec.Name), cmp.Or(over.Image, spec.Image), cmp.Or(over.User, spec.User)
	spec.CPUs, spec.Memory, spec.Disk = cmp.Or(over.CPUs, spec.CPUs), cmp.Or(over.Memory, spec.Memory), cmp.Or(over.Disk, spec.Disk)
	spec.Timeout, spec.Priority = cmp.Or(over.Timeout, spec.Timeout), cmp.Or(strings.ToLower(over.Priority), spec.Priority)
	spec.Energy, spec.Every, spec.State = cmp.Or(over.Energy, spec.Energy), cmp.Or(over.Every, spec.Every), cmp.Or(over.State, spec.State)
	spec.At, spec.Timezone, spec.Cooldown = cmp.Or(over.At, spec.At), cmp.Or(over.Timezone, spec.Timezone), cmp.Or(over.Cooldown, spec.Cooldown)
	if len(over.On) > 0 {
		spec.On = over.On
	}
	spec.Inputs, spec.Use = append(spec.Inputs, over.Inputs...), append(spec.Use, over.Use...)
}

// readTask reads a task file, whose inputs are beside it.
func readTask(path string) (*task.Spec, error) {
	limit := config.Default().Limits.TaskFile
	if dir, err := home.Find(); err == nil {
		if cfg, err := config.Load(dir.Config()); err == nil {
			limit = cfg.Limits.TaskFile
		}
	}
	content, err := readFile(path, limit)
	if errors.Is(err, os.ErrNotExist) && filepath.Ext(path) == "" {
		err = fmt.Errorf("%w (to run a command, write: hutch run -- %s)", err, path)
	}
	if errors.Is(err, errTooLarge) {
		err = fmt.Errorf("%w (limits.task_file in hutch.yaml)", err)
	}
	if err != nil {
		return nil, err
	}
	spec, err := task.Parse(path, content)
	if err != nil {
		return nil, err
	}
	resolveInputs(spec, path)
	return spec, nil
}

// resolveInputs makes a task's relative inputs start from the folder of its file.
func resolveInputs(spec *task.Spec, path string) {
	for i, input := range spec.Inputs {
		if !filepath.IsAbs(input) {
			spec.Inputs[i] = filepath.Dir(path) + "/" + input
		}
	}
}

var errTooLarge = errors.New("is larger than")

// readFile reads a small file, or standard input for "-".
func readFile(path string, limit units.Size) ([]byte, error) {
	file, err := openFile(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if len(content) > int(limit) {
		return nil, fmt.Errorf("%s %w %v", file.Name(), errTooLarge, limit)
	}
	return content, err
}

func openFile(path string) (*os.File, error) {
	if path == "-" {
		return os.Stdin, nil
	}
	return os.Open(path)
}

// packInputs checks the inputs now, and returns what sends them.
func packInputs(inputs []string) (func(io.Writer) error, error) {
	return transfer.Inputs{Paths: inputs, Notify: sayLine}.Packer()
}

func sayLine(line string) { say("%s", line) }
