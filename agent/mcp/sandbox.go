package mcp

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/hutch/hutch/agent/client"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/text"
)

// callTimeout is less than the minute after which most clients give up on a call.
const callTimeout = 45 * time.Second

// sandbox is a task that takes commands, once its steps have set it up.
type sandbox struct {
	id string

	mu        sync.Mutex
	setUp     bool
	destroyed bool
	started   int // commands so far
	commands  map[int]*command
}

type inSandbox struct {
	Sandbox string `json:"sandbox" jsonschema:"the id from create_sandbox"`
}

type created struct {
	Sandbox string   `json:"sandbox"`
	Image   string   `json:"image"`
	Grants  []string `json:"grants" jsonschema:"all that it may reach"`
	Note    string   `json:"note,omitempty" jsonschema:"why it is not ready yet"`
}

func (s *server) create(ctx context.Context, _ struct{}) (created, error) {
	box, err := s.start(ctx)
	if err != nil {
		return created{}, err
	}
	out := created{Sandbox: box.id, Image: s.settings.Spec.Image, Grants: []string{}}
	rules, _ := s.settings.Spec.Rules() // the node has accepted them, so they are valid
	for _, rule := range rules {
		out.Grants = append(out.Grants, rule.String())
	}
	if err = s.awaitSetUp(ctx, box); errors.Is(err, errNotReady) {
		out.Note, err = err.Error(), nil
	}
	if err != nil { // the client will never know its id
		_, _ = s.node.End(context.WithoutCancel(ctx), box.id)
	}
	return out, err
}

func (s *server) start(ctx context.Context) (*sandbox, error) {
	s.creating.Lock()
	defer s.creating.Unlock()
	live, err := s.node.Tasks(ctx, 0)
	if err != nil {
		return nil, err
	}
	var own []string
	s.mu.Lock()
	for _, task := range live {
		if s.sandboxes[task.ID] != nil {
			own = append(own, task.ID)
		}
	}
	s.mu.Unlock()
	if len(own) >= s.settings.Most {
		return nil, fmt.Errorf("there is no room for another sandbox (hutch mcp --sandboxes): use or destroy %s", strings.Join(own, ", "))
	}
	ctx = context.WithoutCancel(ctx) // so that no task is left untethered
	task, err := s.node.Start(ctx, &s.settings.Spec, s.settings.Secrets...)
	if err != nil {
		return nil, err
	}
	if err := s.node.Tether(ctx, task.ID); err != nil {
		_, _ = s.node.End(ctx, task.ID)
		return nil, err
	}
	box := &sandbox{id: task.ID, commands: map[int]*command{}}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sandboxes[box.id] = box
	return box, nil
}

func (s *server) find(id string) (*sandbox, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if box := s.sandboxes[id]; box != nil {
		return box, nil
	}
	return nil, fmt.Errorf("there is no sandbox %q (call create_sandbox)", text.Clip(id, 64))
}

// ready returns a sandbox that takes commands.
func (s *server) ready(ctx context.Context, id string) (*sandbox, error) {
	box, err := s.find(id)
	if err != nil {
		return nil, err
	}
	return box, s.awaitSetUp(ctx, box)
}

var (
	errNotReady = errors.New("the sandbox is not ready")
	errSetUp    = errors.New("the sandbox is set up")
)

func (s *server) awaitSetUp(ctx context.Context, box *sandbox) error {
	box.mu.Lock()
	setUp, destroyed := box.setUp, box.destroyed
	box.mu.Unlock()
	if destroyed {
		return fmt.Errorf("sandbox %s was destroyed (call create_sandbox)", box.id)
	}
	if setUp {
		return nil
	}
	waiting, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var log output
	last, err := s.node.Follow(waiting, box.id, func(event client.Event) error {
		log.add(event.Data)
		if event.Task != nil && event.Task.Ready {
			return errSetUp
		}
		if p := event.Proposal; p != nil && p.State.Asks() {
			return fmt.Errorf("%w: it waits for a person to decide on proposal %s, %s %s", errNotReady, p.ID, p.Method, p.URL)
		}
		return nil
	})
	switch {
	case errors.Is(err, errSetUp):
		box.mu.Lock()
		defer box.mu.Unlock()
		box.setUp = true
		return nil
	case err == nil:
		return fmt.Errorf("the sandbox has ended with exit code %d: %s", *last.ExitCode, strings.TrimSpace(last.Reason+"\n"+log.take()))
	case ctx.Err() == nil && waiting.Err() != nil:
		return fmt.Errorf("%w: it is %s; try again", errNotReady, strings.TrimSuffix(fmt.Sprint(last.State, ": ", last.Reason), ": "))
	}
	return err
}

type atCheckpoint struct {
	inSandbox
	Name string `json:"name" jsonschema:"the checkpoint's name: a letter, then letters, digits, dots, dashes or underscores"`
}

type checkpoints struct {
	Checkpoints []string `json:"checkpoints" jsonschema:"those that rewind can go back to, oldest first"`
}

func (s *server) checkpoint(ctx context.Context, in atCheckpoint) (out checkpoints, err error) {
	if _, err = s.ready(ctx, in.Sandbox); err == nil {
		err = s.node.Checkpoint(ctx, in.Sandbox, in.Name)
	}
	if err != nil {
		return out, err
	}
	taken, err := s.node.Checkpoints(ctx, in.Sandbox)
	for _, c := range taken {
		out.Checkpoints = append(out.Checkpoints, c.Name)
	}
	return out, err
}

type rewound struct {
	Sent []proposal `json:"sent" jsonschema:"the writes since the checkpoint, which stay done"`
}

func (s *server) rewind(ctx context.Context, in atCheckpoint) (rewound, error) {
	box, err := s.find(in.Sandbox)
	if err != nil {
		return rewound{}, err
	}
	// A rewind would also bring back one that has ended, past the count and with no tether.
	if task, err := s.node.Task(ctx, box.id); err != nil {
		return rewound{}, err
	} else if task.State.Ended() {
		return rewound{}, fmt.Errorf("sandbox %s has ended (call create_sandbox)", box.id)
	}
	restored, err := s.node.Rewind(ctx, box.id, in.Name)
	if err != nil {
		return rewound{}, err
	}
	box.mu.Lock()
	box.setUp = false
	box.mu.Unlock()
	box.dropCommands()
	out := rewound{Sent: []proposal{}}
	for _, e := range restored.Sent {
		out.Sent = append(out.Sent, proposal{ID: e.ID, Method: e.Method, URL: e.URL, State: e.State, Status: e.Status})
	}
	return out, nil
}

func (box *sandbox) dropCommands() {
	box.mu.Lock()
	defer box.mu.Unlock()
	for _, c := range box.commands {
		c.kill()
	}
	clear(box.commands)
}

// proposal has no preview, which can show what the sandbox may not read.
type proposal struct {
	ID     string            `json:"id"`
	Method string            `json:"method"`
	URL    string            `json:"url"`
	State  api.ProposalState `json:"state" jsonschema:"pending, stale, approved, sent, denied, withdrawn, expired or unknown"`
	Reason string            `json:"reason,omitempty"`
	Status int               `json:"status,omitempty" jsonschema:"of the upstream's reply"`
}

func summarize(p *client.Proposal) proposal {
	return proposal{p.ID, p.Method, p.URL, p.State, p.Reason, p.Status}
}

type proposals struct {
	Proposals []proposal `json:"proposals" jsonschema:"the latest 200, oldest first"`
}

func (s *server) listProposals(ctx context.Context, in inSandbox) (proposals, error) {
	const maxListed = 200
	out := proposals{[]proposal{}}
	if _, err := s.find(in.Sandbox); err != nil {
		return out, err
	}
	all, err := s.node.ProposalsOf(ctx, in.Sandbox)
	for _, p := range all[max(len(all)-maxListed, 0):] {
		out.Proposals = append(out.Proposals, summarize(&p))
	}
	return out, err
}

type destroyRequest struct {
	inSandbox
	Withdraw bool `json:"withdraw,omitempty" jsonschema:"also withdraw the proposals that have not been sent"`
}

type destroyed struct {
	proposals
	// Result is text, since the protocol's library would round large numbers.
	Result      string `json:"result,omitempty" jsonschema:"the JSON that was in /out/result.json, as text"`
	ResultError string `json:"result_error,omitempty"`
}

func (s *server) destroy(ctx context.Context, in destroyRequest) (destroyed, error) {
	box, err := s.find(in.Sandbox)
	if err != nil {
		return destroyed{}, err
	}
	end := s.node.Close
	if in.Withdraw {
		end = s.node.Cancel
	}
	ended, err := end(ctx, box.id)
	if err != nil {
		return destroyed{}, err
	}
	box.mu.Lock()
	box.destroyed = true
	box.mu.Unlock()
	box.dropCommands()
	made, err := s.listProposals(ctx, in.inSandbox)
	return destroyed{made, string(ended.Result), ended.ResultError}, err
}
