package webhook

import (
	"maps"
	"sync"

	"github.com/hutch/hutch/internal/notify"
)

// flights posts in the background, one job at a time for each hook, so that a hook that hangs holds up no other.
// One goroutine uses it.
type flights[Result any] struct {
	results map[string]chan Result // by hook
	landed  notify.Signal
	jobs    sync.WaitGroup
}

// Landed is closed when a post that is under way ends. The caller should then call again, to have that noted.
func (f *flights[Result]) Landed() <-chan struct{} { return f.landed.Next() }

// Wait returns once no post is under way.
func (f *flights[Result]) Wait() { f.jobs.Wait() }

func (f *flights[Result]) start(hook string, job func() Result) {
	if f.results == nil {
		f.results = map[string]chan Result{}
	}
	result := make(chan Result, 1)
	f.results[hook] = result
	f.jobs.Go(func() {
		result <- job()
		f.landed.Raise()
	})
}

func (f *flights[Result]) busy(hook string) bool { return f.results[hook] != nil }

// collect returns the results of the jobs that have ended, by hook.
func (f *flights[Result]) collect() map[string]Result {
	ended := map[string]Result{}
	maps.DeleteFunc(f.results, func(hook string, result chan Result) bool {
		select {
		case ended[hook] = <-result:
			return true
		default:
			return false
		}
	})
	return ended
}
