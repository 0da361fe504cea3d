package node

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"

	"github.com/hutch/hutch/agent/internal/kubeconfig"
	"github.com/hutch/hutch/agent/internal/secret"
	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/vm/channel"
)

const kubeconfigFile = "/etc/hutch/kubeconfig"

// runSteps goes on from the run's position until a step fails or none is left.
func (r *run) runSteps() error {
	if !r.where().Furnished {
		defer r.dropSources()
		for _, put := range []func() error{r.furnish, r.putSources, r.putState} {
			if err := put(); err != nil {
				return err
			}
		}
		r.advance(func(at *position) { at.Furnished = true })
	}
	claim := r.shares.disk.Meter(space.Half, space.Step) // a few lines are kept even on a full disk
	for at := r.where(); at.Step < len(r.spec.Steps) && at.Exit.Code == 0; at = r.where() {
		step := r.spec.Steps[at.Step]
		r.node.note(r.job, func(stored *record) { stored.Steps[at.Step].State = api.Running })
		r.announce(step.Name)
		exit, err := r.runStep(at, step, claim)
		if r.cutting.Load() { // the step may have ended only because its requests did
			<-r.ctx.Done()
			return context.Cause(r.ctx)
		}
		if err != nil {
			return err
		}
		r.advance(func(at *position) { at.Step, at.Offset, at.Exit = at.Step+1, 0, exit })
		r.node.note(r.job, func(stored *record) { stored.Steps[at.Step] = endedStep(step.Name, exit.Code) })
		r.keep(causeStep, step.Name)
	}
	if err := r.fetchState(); err != nil {
		_ = r.collect(r.ctx) // the state is the news
		return err
	}
	return nil
}

func (r *run) runStep(at position, step task.Step, claim func(bytes int64) error) (channel.Exit, error) {
	stored := r.node.snapshot(r.job)
	request := r.command(step.Run, stored.Terminal, !stored.InspectOnly)
	request.Key, request.Offset = fmt.Sprint("step ", at.Step), at.Offset
	if stored.InspectOnly {
		request.Key = r.id
	}
	stream, err := r.session.Open(r.ctx, channel.KindExec, request)
	if err != nil {
		return channel.Exit{}, err
	}
	defer stream.Close()
	if stored.Stdin {
		go r.passInput(stream)
	}
	limit := int64(r.cfg.Limits.Log)
	return stream.Output(func(record channel.Record) error {
		if err := r.job.log.AwaitRoom(r.ctx, limit); err != nil {
			return err
		}
		if err := claim(record.Size()); err != nil {
			return overLimit{fmt.Errorf("its log: %w", err)}
		}
		// Together, so that a checkpoint sees both offsets or neither.
		r.advance(func(at *position) {
			at.Offset += record.Size()
			if len(record.Data) > 0 {
				err = r.job.log.Append(record, limit)
			}
		})
		return err
	})
}

// passInput gives a step the client's input. Once that has ended, later steps get the end alone.
func (r *run) passInput(stream *channel.Stream) {
	for {
		record := channel.Record{Type: channel.Stdin}
		select {
		case record = <-r.input:
		case <-r.inputEnded:
		case <-stream.Context().Done():
			return
		}
		if _, err := stream.Write(record.Append(nil)); err != nil || len(record.Data) == 0 {
			return
		}
	}
}

// command says how the guest is to run something. A step's list comes after the
// image's entrypoint; a person's own command does not.
func (r *run) command(run task.Command, terminal api.Terminal, withEntrypoint bool) channel.Exec {
	image, rules := r.node.snapshot(r.job).ImageConfig, r.Task().Grants.Rules()
	request := channel.Exec{
		Args: []string{"/bin/sh", "-c", run.Script}, Dir: channel.TaskDir, User: r.user(),
		Env: slices.Concat(image.Env, []string{"HUTCH_TASK=" + r.id, "VACCEL_RPC_ADDRESS=" + channel.VaccelAddress}), Stdin: terminal.Stdin, TTY: terminal.TTY,
	}
	if run.Script == "" {
		if r.spec.Entrypoint != nil {
			image.Entrypoint, image.Cmd = *r.spec.Entrypoint, nil
		}
		request.Args, request.Dir = run.Args, cmp.Or(image.WorkingDir, request.Dir)
		if len(run.Args) == 0 {
			request.Args = image.Cmd
		}
		if withEntrypoint {
			request.Args = slices.Concat(image.Entrypoint, request.Args)
		}
	}
	secrets := map[string]bool{}
	for _, rule := range rules {
		request.PublicRoots = request.PublicRoots || rule.TCP != ""
		if rule.Secret != "" && !secrets[rule.Secret] {
			secrets[rule.Secret], request.Env = true, append(request.Env, rule.Secret+"="+secret.Dummy)
		}
	}
	if len(clusters(rules)) > 0 {
		request.Env = append(request.Env, "KUBECONFIG="+kubeconfigFile)
	}
	for _, name := range slices.Sorted(maps.Keys(r.spec.Env)) {
		request.Env = append(request.Env, name+"="+r.spec.Env[name])
	}
	return request
}

func (r *run) user() string { return cmp.Or(r.spec.User, r.node.snapshot(r.job).ImageConfig.User) }

func clusters(rules []grant.Rule) (origins []string) {
	for _, rule := range rules {
		if rule.API == "kubernetes" && rule.Allows() && !slices.Contains(origins, rule.Origin()) {
			origins = append(origins, rule.Origin())
		}
	}
	return origins
}

// furnish copies in the task's inputs and its kubeconfig.
func (r *run) furnish() error {
	if origins := clusters(r.Task().Grants.Rules()); len(origins) > 0 {
		content := kubeconfig.Guest(origins, channel.CAFile)
		var packed bytes.Buffer
		w := tar.NewWriter(&packed)
		_ = w.WriteHeader(&tar.Header{Name: path.Base(kubeconfigFile), Mode: 0o600, Size: int64(len(content))})
		_, _ = w.Write(content)
		if err := errors.Join(w.Close(), r.session.Put(r.ctx, channel.Files{Path: path.Dir(kubeconfigFile), User: r.user()}, &packed)); err != nil {
			return fmt.Errorf("write the kubeconfig: %w", err)
		}
	}
	inputs, err := r.node.snapshot(r.job).InputsSum.Open(r.node.dir(r.id, inputsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("the task's inputs: %w (run it, or install its schedule, again)", err)
	}
	defer inputs.Close()
	if err := r.session.Put(r.ctx, channel.Files{Path: channel.TaskDir, User: r.user()}, inputs); err != nil {
		return fmt.Errorf("copy the inputs in (for large ones, raise memory: or give a disk:): %w", err)
	}
	return nil
}
