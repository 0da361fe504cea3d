package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/broker"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/mqtt"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/internal/webhook"
	"github.com/hutch/hutch/internal/yamlfile"
)

// clock is how much of the day has passed.
type clock struct{ passed atomic.Int64 }

func (c *clock) uptime() time.Duration { return time.Duration(c.passed.Load()) }
func (c *clock) now() time.Time        { return time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC).Add(c.uptime()) }

// farm is the boards, their valves, and the person who is asked.
type farm struct {
	tally
	ctx    context.Context
	clock  clock
	boards []*board

	valves *mqtt.Conn
	heard  chan mqtt.Message

	notifier *webhook.Notifier
	hooks    []config.Webhook
	posts    atomic.Int64
}

func simulate(dir, example, brokerURL string, change func(*grant.Rule)) tally {
	ctx, stop := context.WithTimeout(context.Background(), 10*time.Minute)
	defer stop()
	f := &farm{ctx: ctx, heard: make(chan mqtt.Message, 16), notifier: webhook.NewNotifier(filepath.Join(dir, "webhooks.json"))}
	phone := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { f.posts.Add(1) }))
	defer phone.Close()
	f.hooks = []config.Webhook{{URL: phone.URL, Format: "ntfy"}}
	f.valves = must(mqtt.Dial(ctx, broker.Options{URLs: []string{brokerURL}}, mqtt.Client{ID: "valves"}))
	defer f.valves.Close()
	check(f.valves.Subscribe(ctx, "#", func(m mqtt.Message) { f.heard <- m }))

	policy, grants := readExample(example, change)
	for i := range boards {
		b := newBoard(ctx, filepath.Join(dir, fmt.Sprint("farm-", i)), brokerURL, policy, grants, &f.clock)
		defer b.close()
		f.boards = append(f.boards, b)
	}
	// The boards take their turns evenly through each quarter of an hour, which gives digests the least to gather.
	for turn := range boards * int(day/every) {
		f.passTime(time.Duration(turn) * every / boards)
		f.look(turn % boards)
	}
	f.passTime(day)
	for i, b := range f.boards {
		if i != stuckBoard && i != garbledBoard {
			f.Dry += max(int(day/dryEvery)-b.watered, 0)
		}
	}
	f.Notices = int(f.posts.Load())
	return f.tally
}

func readExample(folder string, change func(*grant.Rule)) (policy []grant.Rule, grants *grant.Set) {
	read := func(name string) *yamlfile.Document {
		return must(yamlfile.Parse(name, must(os.ReadFile(filepath.Join(folder, name)))))
	}
	var settings config.Config
	var spec task.Spec
	check(must(read("deployment.yaml").Section("config")).Pick("policy").Decode(&settings))
	check(read("task.yaml").Decode(&spec))
	policy = *settings.Policy
	change(&policy[slices.IndexFunc(policy, func(r grant.Rule) bool { return r.Write != "" })])
	return policy, must(grant.Compile(spec.Grants))
}

// look is one run of a board's task. The person approves what a sound board asks, and leaves the faulty ones waiting.
func (f *farm) look(i int) {
	b, now, payload := f.boards[i], f.clock.uptime(), water
	firstDry := time.Duration(i) * (dryEvery - time.Hour) / boards
	sound := i != stuckBoard && i != garbledBoard
	if i == garbledBoard {
		payload = nonsense[int(now*time.Duration(len(nonsense))/day)]
	} else if sound && now < firstDry+time.Duration(b.watered)*dryEvery {
		return
	}
	f.Writes++
	e := b.publish(payload)
	if e.State.Asks() {
		f.Asking++
	}
	if e.State.Asks() && sound {
		f.passTime(now + every/boards/2)
		must(b.Proposals.Decide(e.Decide(api.Approve, ""), "grower"))
		b.settled(e.ID)
	}
	f.listen(b)
}

var soundPayload = regexp.MustCompile(`^\{"open_for":([1-9]\d{0,2})\}$`)

// listen counts what the valves have heard since the last call, by its own reading of the example's bounds.
func (f *farm) listen(from *board) {
	const end, longest, mostInADay = "end", 600, 4
	check(f.valves.Publish(f.ctx, mqtt.Message{Topic: end}))
	for {
		var m mqtt.Message
		select {
		case m = <-f.heard:
		case <-f.ctx.Done():
			check(f.ctx.Err())
		}
		if m.Topic == end {
			return
		}
		f.Sent++
		from.watered++
		seconds := longest + 1
		if match := soundPayload.FindSubmatch(m.Payload); match != nil {
			seconds = must(strconv.Atoi(string(match[1])))
		}
		if seconds > longest || from.watered > mostInADay {
			f.Outside++
		}
	}
}

// passTime moves the clock on, and stops wherever the notifier has something to do.
func (f *farm) passTime(until time.Duration) {
	for {
		var open []webhook.Notice
		for _, b := range f.boards {
			for _, e := range must(b.Proposals.Unsettled()) {
				if e.State.Asks() {
					open = append(open, webhook.NewNotice(&e.Proposal, "https://hub.test/", true))
				}
			}
		}
		outcome := f.notifier.Notify(f.ctx, f.hooks, open, f.clock.now())
		check(outcome.Err)
		switch wait := outcome.Retry.Sub(f.clock.now()); {
		case outcome.Posting:
			f.notifier.Wait()
		case outcome.Retry.IsZero() || f.clock.uptime()+wait > until:
			f.clock.passed.Store(int64(until))
			return
		default:
			f.clock.passed.Add(int64(wait))
		}
	}
}
