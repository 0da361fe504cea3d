package source

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/mqtt"
	"github.com/hutch/hutch/internal/notify"
)

// Watcher follows every topic source, and the file sources that tasks wait for. It writes nothing to disk.
// It is safe for concurrent use. Set the exported fields before use.
type Watcher struct {
	Config *config.File
	Dial   func(ctx context.Context, cfg *config.Config, broker string) (*mqtt.Conn, error)

	news   news
	review notify.Signal                 // has Run look at hutch.yaml now
	tuned  atomic.Pointer[config.Config] // what the workers were last made from

	mu     sync.Mutex // only a feed's lock is taken under it
	wanted []string
	feeds  map[string]*feed // replaced, and never changed
}

// worker follows one file source, or all the topics of one broker.
type worker struct {
	madeFrom string
	stop     context.CancelFunc
}

// Want names the sources whose changes start tasks.
func (w *Watcher) Want(names []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.wanted = names
	w.review.Raise()
}

// Changed returns a channel that is closed at the next change of a source, or of its trouble.
func (w *Watcher) Changed() <-chan struct{} { return w.news.Next() }

func (w *Watcher) current() (wanted []string, feeds map[string]*feed) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.wanted, w.feeds
}

func (w *Watcher) stateOf(name string) feedState {
	if _, feeds := w.current(); feeds[name] != nil {
		return feeds[name].state()
	}
	return feedState{}
}

// Latest returns a source's last change, or nil. The caller must not alter it.
func (w *Watcher) Latest(name string) *Change { return w.stateOf(name).latest }

// Trouble says why changes of a source go unseen, or is nil.
func (w *Watcher) Trouble(name string) error {
	s := w.stateOf(name)
	if err := cmp.Or(s.lost, s.unfit); err != nil {
		return fmt.Errorf("source %s: %w", name, err)
	}
	return nil
}

// Tried reports whether a try to follow a source, as cfg has it, has ended. Until then Trouble may be silent, or outdated.
func (w *Watcher) Tried(cfg *config.Config, name string) bool {
	if w.tuned.Load() != cfg {
		w.review.Raise()
		return false
	}
	return w.stateOf(name).tried
}

// Problem names the topic sources that have lost their broker, and the first one's cause.
func (w *Watcher) Problem() error {
	_, feeds := w.current()
	var names []string
	var cause error
	for _, name := range slices.Sorted(maps.Keys(feeds)) {
		if lost := feeds[name].state().lost; lost != nil && feeds[name].source.MQTT != "" {
			names, cause = append(names, name), cmp.Or(cause, lost)
		}
	}
	if cause == nil {
		return nil
	}
	return fmt.Errorf("messages for %s are missed until the node has subscribed: %w", strings.Join(names, ", "), cause)
}

// Present marks a source as it is now, so that only what comes later is news. It first gives a topic's subscription a moment to be made.
func (w *Watcher) Present(cfg *config.Config, name string) Mark {
	const patience = 2 * time.Second
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	s := cfg.Sources[name]
	if s.MQTT != "" {
		w.await(ctx, name, s, func(state feedState) bool { return state.tried })
		return Mark{Number: w.news.changes.Load()}
	}
	found := make(chan Mark, 1)
	go func() { // it may hang on a lost network mount
		defer close(found)
		path, _ := locate(s)
		if info, err := os.Stat(path); err == nil {
			found <- markOf(path, info)
		}
	}()
	select {
	case mark := <-found:
		return mark
	case <-ctx.Done():
		return Mark{}
	}
}

// await returns the state of a topic source once done accepts it, or ctx has ended.
func (w *Watcher) await(ctx context.Context, name string, s config.Source, done func(feedState) bool) (state feedState) {
	w.review.Raise()
	for {
		changed := w.Changed()
		if _, feeds := w.current(); feeds[name] != nil && feeds[name].source.MQTT == s.MQTT {
			state = feeds[name].state()
		}
		if done(state) || notify.Wait(ctx, changed) != nil {
			return state
		}
	}
}

// Run follows the sources as hutch.yaml has them, until ctx ends. While that file is broken it goes on as before.
func (w *Watcher) Run(ctx context.Context) {
	var connections sync.WaitGroup
	defer connections.Wait()
	workers := map[string]worker{}
	var tunedFor *config.Config
	var tunedTo []string
	go raiseAtMounts(ctx, &w.news.mounted)
	settings := newNotifier()
	defer settings.close()
	for ctx.Err() == nil {
		review := w.review.Next()
		wanted, _ := w.current()
		settings.stirred = false
		cfg, err := w.Config.Current()
		if err == nil && (cfg != tunedFor || !slices.Equal(wanted, tunedTo)) {
			workers, tunedFor, tunedTo = w.tune(ctx, cfg, wanted, workers, &connections), cfg, wanted
		}
		var r route
		for _, path := range w.Config.Paths() {
			r.addFile(path, fileClosed) // the database is written in the same folder
		}
		settings.watch(r)
		settings.wait(ctx, review, err != nil || settings.deaf && len(workers)+len(wanted) > 0)
	}
}

// tune keeps the workers whose settings are the same, ends the others, and starts those that are missing.
func (w *Watcher) tune(ctx context.Context, cfg *config.Config, wanted []string, old map[string]worker, connections *sync.WaitGroup) map[string]worker {
	workers := map[string]worker{}
	for place, feeds := range w.renewFeeds(cfg, wanted) {
		broker := feeds[0].source.Broker
		madeFrom := fmt.Sprint(cfg.Brokers[broker], cfg.Secrets[cfg.Brokers[broker].Secret])
		for _, f := range feeds {
			madeFrom += fmt.Sprintln(f.name, describe(f.source))
		}
		if old[place].madeFrom == madeFrom {
			workers[place] = old[place]
			delete(old, place)
			continue
		}
		if outdated, ok := old[place]; ok {
			outdated.stop()
		}
		ctx, stop := context.WithCancel(ctx)
		workers[place] = worker{madeFrom, stop}
		if broker == "" {
			go followFiles(ctx, feeds[0]) // nobody waits for its end, since it may hang on a lost network mount
			continue
		}
		for _, f := range feeds {
			f.update(func(s *feedState) { s.tried = false })
		}
		connections.Go(func() {
			followBroker(ctx, broker, feeds, func() (*mqtt.Conn, error) { return w.Dial(ctx, cfg, broker) })
		})
	}
	for _, outdated := range old {
		outdated.stop()
	}
	w.tuned.Store(cfg)
	w.news.Raise()
	return workers
}

// renewFeeds gives each source that is to be followed a feed, and groups them by the worker that is to fill them.
func (w *Watcher) renewFeeds(cfg *config.Config, wanted []string) map[string][]*feed {
	w.mu.Lock()
	defer w.mu.Unlock()
	feeds, byWorker := map[string]*feed{}, map[string][]*feed{}
	for _, name := range slices.Sorted(maps.Keys(cfg.Sources)) {
		s, place := cfg.Sources[name], "source "+name
		if s.MQTT != "" {
			place = "broker " + s.Broker
		} else if s.Command != "" || !slices.Contains(wanted, name) {
			continue
		}
		feeds[name] = w.feeds[name]
		if feeds[name] == nil || describe(feeds[name].source) != describe(s) {
			feeds[name] = &feed{name: name, source: s, news: &w.news}
		}
		byWorker[place] = append(byWorker[place], feeds[name])
	}
	w.feeds = feeds
	return byWorker
}

// describe has the settings by which a source is followed.
func describe(s config.Source) string { return fmt.Sprintln(s.File, s.Newest, s.MQTT, *s.Settle) }
