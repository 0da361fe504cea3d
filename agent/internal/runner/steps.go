package runner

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
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/vm/channel"
)

const kubeconfigFile = "/etc/hutch/kubeconfig"

// runSteps goes on from the run's position until a step fails or none is left.
func (r *Run) runSteps() error {
	if !r.where().InputsCopied {
		defer r.dropSources()
		for _, put := range []func() error{r.copyInputs, r.putSources, r.putState} {
			if err := put(); err != nil {
				return err
			}
		}
		r.advance(func(at *taskstore.Position) { at.InputsCopied = true })
	}
	close(r.prepared)
	claim := r.quota.Disk.Meter(space.Half, space.Step) // a few lines are kept even on a full disk
	for at := r.where(); at.Step < len(r.spec.Steps) && at.Exit.Code == 0; at = r.where() {
		step := r.spec.Steps[at.Step]
		r.task.Note(func(stored *taskstore.Record) {
			stored.Steps[at.Step].State, stored.Steps[at.Step].Rehearsal = api.Running, step.Plan
		})
		r.announce(step.Name)
		run := r.runStep
		if step.Plan {
			run = r.runPlanStep
		}
		exit, err := run(step, claim)
		if r.cutting.Load() { // the step may have ended only because its requests did
			<-r.ctx.Done()
			return context.Cause(r.ctx)
		}
		if err != nil {
			return err
		}
		r.advance(func(at *taskstore.Position) {
			at.Step, at.Offset, at.Exit = at.Step+1, 0, exit
			if exit.Code == 0 {
				at.Rehearsal = nil
			}
		})
		r.task.Note(func(stored *taskstore.Record) {
			stored.Steps[at.Step] = taskstore.EndedStep(step.Name, exit.Code)
			stored.Steps[at.Step].Rehearsal = step.Plan && exit.Code != 0
		})
		r.saveOptional(taskstore.CauseStep, step.Name)
	}
	if r.spec.Sandbox && r.where().Exit.Code == 0 {
		return r.awaitEnd()
	}
	if err := r.fetchState(); err != nil {
		_ = r.collect(r.ctx) // the state's error is the one to report
		return err
	}
	return nil
}

func (r *Run) runStep(step task.Step, claim func(bytes int64) error) (channel.Exit, error) {
	stored, at := r.task.Snapshot(), r.where()
	request := r.command(step.Run, stored.Terminal, !stored.InspectOnly)
	request.Key, request.Offset = fmt.Sprint("step ", at.Step), at.Offset
	if stored.InspectOnly {
		request.Key, request.Dir = r.task.ID, InTask(cmp.Or(stored.Cwd, request.Dir))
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
		if err := r.task.Log.AwaitRoom(r.ctx, limit); err != nil {
			return err
		}
		if err := claim(record.Size()); err != nil {
			return fmt.Errorf("its log: %w", err)
		}
		// The offset and the log move together, so that a checkpoint sees both offsets or neither.
		r.advance(func(at *taskstore.Position) {
			at.Offset += record.Size()
			if len(record.Data) > 0 {
				err = r.task.Log.Append(record, limit)
			}
		})
		return err
	})
}

// announce names the step in the log, unless the VM was restored in the middle of it.
func (r *Run) announce(name string) {
	r.advance(func(at *taskstore.Position) {
		if len(r.spec.Steps) > 1 && at.Announced <= at.Step {
			at.Announced = at.Step + 1
			r.task.Say("step %d of %d: %s", at.Announced, len(r.spec.Steps), name)
		}
	})
}

// passInput gives a step the client's input. Once that has ended, later steps get the end alone.
func (r *Run) passInput(stream *channel.Stream) {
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
func (r *Run) command(run task.Command, terminal api.Terminal, withEntrypoint bool) channel.Exec {
	image, rules := r.task.Snapshot().ImageConfig, r.Task().Grants.Rules()
	request := channel.Exec{
		Args: []string{"/bin/sh", "-c", run.Script}, Dir: channel.TaskDir, User: r.user(), Stdin: terminal.Stdin, TTY: terminal.TTY,
		Env: slices.Concat(image.Env, []string{"HUTCH_TASK=" + r.task.ID, "VACCEL_RPC_ADDRESS=" + channel.VaccelAddress}, r.changeEnv()),
	}
	if run.Script == "" {
		if r.spec.Entrypoint != nil {
			image.Entrypoint, image.Cmd = *r.spec.Entrypoint, nil
		}
		request.Args = run.Args
		if r.task.Snapshot().Project == nil {
			request.Dir = cmp.Or(image.WorkingDir, request.Dir)
		}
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
	if slices.ContainsFunc(rules, r.signsForAWS) {
		request.Env = append(request.Env, secret.AWSDummies...)
	}
	if !request.PublicRoots && slices.ContainsFunc(rules, grant.Rule.IsDatabase) { // libpq would check a raw connection's server against it too
		request.Env = append(request.Env, "PGSSLROOTCERT="+channel.CAFile)
	}
	if len(clusters(rules)) > 0 {
		request.Env = append(request.Env, "KUBECONFIG="+kubeconfigFile)
	}
	for _, name := range slices.Sorted(maps.Keys(r.spec.Env)) {
		request.Env = append(request.Env, name+"="+r.spec.Env[name])
	}
	return request
}

func (r *Run) signsForAWS(rule grant.Rule) bool {
	return rule.Secret != "" && (rule.API == grant.AWS || r.runner.Gate.Secrets.IsAWS(r.runner.Config.OrDefault(), r.task.ID, rule.Secret))
}

// user is who the task's commands run as, and who owns the files that are copied in.
func (r *Run) user() string { return cmp.Or(r.spec.User, r.task.Snapshot().ImageConfig.User) }

func clusters(rules []grant.Rule) (origins []string) {
	for _, rule := range rules {
		if rule.API == "kubernetes" && rule.Allows() && !slices.Contains(origins, rule.Origin()) {
			origins = append(origins, rule.Origin())
		}
	}
	return origins
}

// copyInputs copies in the task's inputs and its kubeconfig.
func (r *Run) copyInputs() error {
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
	inputs, err := r.task.Snapshot().InputsSum.Open(r.runner.Tasks.Dir(r.task.ID, taskstore.InputsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("the task's inputs: %w (run it, or install its schedule, again)", err)
	}
	defer inputs.Close()
	if err := r.putInputs(inputs); err != nil {
		return fmt.Errorf("copy the inputs in (for large ones, raise memory: or give a disk:): %w", err)
	}
	return nil
}
