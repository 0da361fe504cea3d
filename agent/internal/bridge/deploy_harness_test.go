package bridge_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hutch/hutch/agent/internal/deployfile"
	"github.com/hutch/hutch/agent/internal/node/nodetest"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/mqtt"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/internal/testpeer"
	"github.com/hutch/hutch/sync/desired"
	"github.com/hutch/hutch/sync/link"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/operator"
)

// site is a fleet whose admin deploys files from a folder, to boards that run their tasks on fake VMs.
type site struct {
	*fleet
	files string
}

func newSite(t *testing.T) site {
	t.Parallel()
	return site{newFleet(t, at(testpeer.Mosquitto(t).URL())), t.TempDir()}
}

// labelsOf takes "KEY=VALUE KEY=VALUE".
func labelsOf(words string) map[string]string {
	labels := map[string]string{}
	for word := range strings.FieldsSeq(words) {
		key, value, _ := strings.Cut(word, "=")
		labels[key] = value
	}
	return labels
}

func (s site) invite(name string, count int, labels string) api.Join {
	token, err := s.admin.Invite(name, count, labelsOf(labels), time.Hour, s.admin.Broker)
	check(s.t, err)
	return api.Join{Token: token.Text(), Allows: []string{link.AllowApply}}
}

func (s site) board(name, labels string) *board {
	return s.boardBy(s.invite(name, 0, labels), name, "")
}

func (s site) boardBy(join api.Join, name, settings string) *board {
	join.Name = name
	b := &board{Node: nodetest.New(s.t, settings), f: s.fleet, name: name, join: join}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { b.Run(ctx) })
	b.boot()
	s.t.Cleanup(func() {
		b.fleet.Stop()
		cancel()
		running.Wait()
	})
	eventually(s.t, name+" is online", func() bool {
		n := b.view()
		return n.Online && n.Version != "" && n.Address == b.fleet.Status().Address
	})
	return b
}

func (s site) write(name, content string) {
	check(s.t, os.MkdirAll(filepath.Dir(filepath.Join(s.files, name)), 0o700))
	check(s.t, os.WriteFile(filepath.Join(s.files, name), []byte(content), 0o600))
}

// task writes NAME.yaml, a schedule that runs a command.
func (s site) task(name, command string) {
	s.write(name+".yaml", fmt.Sprintf("{name: %s, every: 1h, steps: [{run: %s}]}", name, command))
}

func (s site) desired() *operator.Desired {
	d, err := s.admin.Desired(s.t.Context())
	check(s.t, err)
	return d
}

func (s site) tryDeploy(content string) (desired.Statement, error) {
	s.t.Helper()
	file, err := deployfile.Read(filepath.Join(s.files, "deployment.yaml"), []byte(content), func(path string) (*task.Spec, error) {
		data, _ := os.ReadFile(path)
		return task.Parse(path, data)
	})
	check(s.t, err)
	draft, err := deployfile.Builder{Hub: s.admin, Archs: []string{runtime.GOARCH}}.Build(s.t.Context(), file)
	check(s.t, err)
	d := s.desired()
	version, _, err := d.Deploy(s.t.Context(), draft)
	if err == nil {
		err = d.Publish(s.t.Context())
	}
	return version, err
}

func (s site) deploy(content string) desired.Statement {
	s.t.Helper()
	version, err := s.tryDeploy(content)
	check(s.t, err)
	return version
}

// change publishes what edit has signed.
func (s site) change(edit func(*operator.Desired) error) {
	s.t.Helper()
	d := s.desired()
	check(s.t, edit(d))
	check(s.t, d.Publish(s.t.Context()))
}

func (s site) label(b *board, labels string) {
	s.t.Helper()
	s.change(func(d *operator.Desired) error { return d.SetLabels(b.view(), labelsOf(labels)) })
}

func (s site) rollBack() {
	s.t.Helper()
	s.change(func(d *operator.Desired) error {
		_, err := d.Rollback(s.t.Context(), "shop")
		return err
	})
}

// await waits until the deployment shop at the hub matches a pattern. It reads "STATE (REASON); NODE STATE VERSION (REASON); ...".
func (s site) await(pattern string) {
	s.t.Helper()
	var shown string
	defer func() {
		if s.t.Failed() {
			s.t.Log("the hub shows:", shown)
		}
	}()
	eventually(s.t, "it is "+pattern, func() bool {
		d, err := s.admin.Deployment(s.t.Context(), "shop")
		check(s.t, err)
		shown = fmt.Sprintf("%s (%s)", d.State, d.Reason)
		for _, n := range d.Nodes {
			shown += fmt.Sprintf("; %s %s %d (%s)", n.Node, n.State, n.Version, n.Reason)
		}
		shown = strings.ReplaceAll(shown, " ()", "")
		return regexp.MustCompile("^" + pattern + "$").MatchString(shown)
	})
}

// holds lists the board's policy, secrets with their values, images and schedules.
func (b *board) holds() string {
	cfg, err := b.Config.Current()
	b.Must(err)
	var found []string
	if cfg.Policy != nil {
		found = append(found, fmt.Sprint("policy ", *cfg.Policy))
	}
	for _, listed := range b.Secrets.List(cfg) {
		secret, err := b.Secrets.Get(b.T.Context(), cfg, listed.Name)
		b.Must(err)
		found = append(found, listed.Name+"="+string(secret.Value))
	}
	images, imagesErr := b.Images.List()
	schedules, err := b.Schedules.List(taskstore.Everyone)
	b.Must(errors.Join(imagesErr, err))
	for _, i := range images {
		if i.Name != "base" {
			found = append(found, "image "+i.Name)
		}
	}
	for _, s := range schedules {
		found = append(found, "schedule "+s.Name)
	}
	return strings.Join(found, ", ")
}

func (b *board) wantHolds(want string) {
	b.T.Helper()
	if got := b.holds(); got != want {
		b.T.Fatalf("%s holds %q, want %q", b.name, got, want)
	}
}

// forge is a hub that sends a board what it likes. It returns once the board has ignored all of it.
func (b *board) forge(payloads ...string) {
	b.T.Helper()
	ignored := func() (count int64) {
		for _, n := range b.fleet.Status().Ignored {
			count += n
		}
		return count
	}
	conn, err := mqtt.Dial(b.T.Context(), b.f.admin.Broker, mqtt.Client{ID: message.NewID()})
	b.Must(err)
	defer conn.Close()
	before := ignored()
	for _, payload := range payloads {
		b.Must(conn.Publish(b.T.Context(), mqtt.Message{Topic: message.Topic(b.f.admin.Fleet(), b.name, message.TopicDown), Payload: []byte(payload)}))
	}
	eventually(b.T, b.name+" has ignored it", func() bool { return ignored() >= before+int64(len(payloads)) })
}
