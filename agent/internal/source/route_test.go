package source

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/mqtt"
	"github.com/hutch/hutch/internal/notify"
)

func TestTheKernelTellsOfEachChangeAndOfNoOther(t *testing.T) {
	for name, c := range map[string]struct {
		file, newest, before, change string
		want                         bool
	}{
		"a new file":            {"", "a/*.jpg", "mkdir a", "echo >a/1.jpg", true},
		"another kind of file":  {"", "a/*.jpg", "mkdir a", "echo >a/1.log", false},
		"a neighbour":           {"", "a/*.jpg", "mkdir a b", "echo >b/1.jpg; rm -r b", false},
		"a missing folder":      {"", "a/b/c/*", "", "mkdir a", true},
		"a new day's folder":    {"", "a/*/*.jpg", "mkdir -p a/1", "mkdir a/2", true},
		"a day's new file":      {"", "a/*/*.jpg", "mkdir -p a/1", "echo >a/1/1.jpg", true},
		"a removed folder":      {"", "a/*", "mkdir a", "rmdir a", true},
		"a moved grandparent":   {"", "a/b/c/*", "mkdir -p a/b/c", "mv a z", true},
		"a turned link":         {"", "a/b/c/*", "mkdir -p x/b/c y; ln -s x a", "ln -sfn y a", true},
		"a link's new folder":   {"", "a/*", "mkdir x; ln -s x/y a", "mkdir x/y", true},
		"a link's new file":     {"a/f", "", "mkdir a x; ln -s ../x/g a/f", "echo >x/g", true},
		"a link's renamed file": {"a/f", "", "mkdir a x; echo >x/g; echo >h; ln -s ../x/g a/f", "mv h x/g", true},
		"a hard link":           {"a/f", "", "mkdir a; echo >g; ln g a/f", "echo >>g", true},
		"a name like a pattern": {"[a]/*", "", "mkdir '[a]'", "echo >'[a]/*'", true},
		"a loop of links":       {"a/f", "", "ln -s a a", "rm a", true},
	} {
		dir, n := t.TempDir(), newNotifier()
		run := func(script string) {
			check(t, exec.CommandContext(t.Context(), "sh", "-ec", "cd '"+dir+"'; "+script).Run())
		}
		s := config.Source{File: dir + "/" + c.file}
		if c.newest != "" {
			s = config.Source{Newest: dir + "/" + c.newest}
		}
		run(c.before)
		n.watch(routeTo(s))
		n.stirred = false
		if n.watch(routeTo(s)); n.drain() || n.deaf {
			t.Errorf("%s: it would look again with no change", name)
		}
		if run(c.change); n.drain() != c.want {
			t.Errorf("%s: heard is %t", name, !c.want)
		}
		n.close()
	}
}

func TestANodesFirstTopicIsFollowedUnasked(t *testing.T) {
	path := t.TempDir() + "/hutch.yaml"
	w := &Watcher{Config: config.NewFile(path), Dial: func(context.Context, *config.Config, string) (*mqtt.Conn, error) { return nil, errors.New("refused") }}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	changed := w.Changed()
	running.Go(func() { w.Run(ctx) })
	check(t, notify.Wait(ctx, changed))
	check(t, os.WriteFile(path, []byte("brokers: {home: {url: 'mqtt://127.0.0.1'}}\nsources: {door: {mqtt: 'mqtt://home/door'}}"), 0o600))
	for changed = w.Changed(); w.Problem() == nil; changed = w.Changed() {
		check(t, notify.Wait(ctx, changed))
	}
}
