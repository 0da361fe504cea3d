package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/internal/yamlfile"
)

// sandboxLife is the default timeout of a sandbox, which is running even while it has no command.
const sandboxLife = units.Duration(8 * time.Hour)

type mcpFlags struct {
	grantFlags
	spec task.Spec
	most int
}

func mcpCommand() *cobra.Command {
	const short = "Serve sandboxes to an MCP client, on standard input and output"
	var f mcpFlags
	cmd := command("mcp [flags] [FILE]", short, 0, 1, func(ctx context.Context, node *api.Client, args []string) error {
		spec, err := f.sandbox(args)
		if err != nil {
			return err
		}
		lent, err := f.applySecrets(ctx, node, spec.Grants, spec.Use)
		if err != nil {
			return err
		}
		return becomeMCPServer(api.Sandboxes{Submission: api.Submission{Spec: *spec, Secrets: lent}, Most: f.most, Version: version()})
	})
	cmd.Long = cmd.Short + ".\n\nEach sandbox has the grants given here, and no tool can approve a write or add a grant." +
		"\nFILE is a task file, whose steps, if it has any, set each sandbox up."
	flags := cmd.Flags()
	flags.IntVar(&f.most, "sandboxes", 4, "how many there may be at once")
	flags.StringVar(&f.spec.Name, "name", "", "a name for their tasks (default mcp)")
	flags.StringVar(&f.spec.Image, "image", "", "base (the default), python, or an image that the node has")
	flags.IntVar(&f.spec.CPUs, "cpus", 0, "virtual CPUs (default 1)")
	flags.Var(&f.spec.Memory, "memory", "each VM's memory (default 256MiB)")
	flags.Var(&f.spec.Disk, "disk", "a scratch disk for files, which else live in memory")
	flags.Var(&f.spec.Timeout, "timeout", "how long a sandbox may last (default 8h)")
	flags.StringArrayVar(&f.spec.Inputs, "in", nil, "copy a file or folder into each one's /task")
	flags.StringSliceVar(&f.spec.Use, "use", nil, "add a preset's grants: "+strings.Join(grant.PresetNames(), ", "))
	f.add(flags)
	return cmd
}

// sandbox is the file, if there is one, with the flags over it.
func (f *mcpFlags) sandbox(files []string) (spec *task.Spec, err error) {
	spec = &task.Spec{}
	for _, path := range files {
		if path == "-" {
			return nil, errors.New("standard input is the client's: give a file")
		}
		content, err := readFile(path, task.MaxFileSize)
		if err != nil {
			return nil, err
		}
		type stepsOptional task.Spec // it has no Validate
		if err := yamlfile.Decode(path, content, (*stepsOptional)(spec)); err != nil {
			return nil, err
		}
		resolveInputs(spec, path)
	}
	if f.most < 1 {
		return nil, errors.New("--sandboxes must be more than 0")
	}
	override(spec, f.spec)
	spec.Name, spec.Timeout, spec.Sandbox = cmp.Or(spec.Name, "mcp"), cmp.Or(spec.Timeout, sandboxLife), true
	if spec.Grants, err = f.rules(spec.Grants); err != nil {
		return nil, err
	}
	if _, err := packInputs(spec.Inputs); err != nil {
		return nil, err
	}
	err = spec.Validate()
	spec.SetDefaults()
	return spec, err
}

// becomeMCPServer replaces this process with the helper. The settings can hold secrets, so they go in memory.
func becomeMCPServer(settings api.Sandboxes) error {
	self, selfErr := os.Executable()
	fd, err := unix.MemfdCreate("settings", 0)
	if err := cmp.Or(selfErr, err); err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), "settings")
	defer file.Close()
	settings.Binary = self
	if err := json.NewEncoder(file).Encode(settings); err != nil {
		return err
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	return becomeHelper(mcpProgram, strconv.Itoa(fd))
}
