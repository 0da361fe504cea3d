package webhook

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/units"
)

// timeline is a Notifier with a clock that the test moves.
type timeline struct {
	*Notifier
	t     *testing.T
	path  string
	now   time.Time
	hooks []config.Webhook
}

func newTimeline(t *testing.T, hooks ...config.Webhook) *timeline {
	path := t.TempDir() + "/told.json"
	return &timeline{NewNotifier(path), t, path, time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC), hooks}
}

// proposal makes a notice now. It may name the first of the identical proposals that it supersedes.
func (d *timeline) proposal(id, first string, life time.Duration) Notice {
	return NewNotice(&api.Proposal{
		ID: id, FirstAsked: first, Node: "pi", TaskName: "bed", State: api.Pending, Revision: 1, Method: "POST", URL: "mqtt://farm/private",
		Supersede: []string{"bed"}, Created: d.now, Expires: d.now.Add(life),
	}, "https://pi.test/", false)
}

// pass lets time go by while the notices are open, and calls Notify whenever it asks for that.
func (d *timeline) pass(length time.Duration, open ...Notice) {
	for end := d.now.Add(length); ; {
		outcome := notifyAll(d.t, d.Notifier, d.hooks, open, d.now)
		if outcome.Retry.IsZero() || outcome.Retry.After(end) {
			d.now = end
			return
		}
		d.now = outcome.Retry
	}
}

// wantNotices takes each post's proposal, with the count of a digest, and ! for one about to expire.
func (r *receiver) wantNotices(t *testing.T, when, want string) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	var got []string
	for _, body := range r.bodies {
		var d digest
		_ = json.Unmarshal([]byte(body), &d)
		if d.Count > 0 {
			d.Proposal += fmt.Sprint("×", d.Count)
		}
		if d.Expiring {
			d.Proposal += "!"
		}
		got = append(got, d.Proposal)
	}
	if strings.Join(got, " ") != want {
		t.Errorf("%s: got %q, want %q", when, got, want)
	}
}

func TestAProposalThatSupersedesAnIdenticalOneSendsNoNoticeOnceOneHasArrived(t *testing.T) {
	up, down := newReceiver(t, http.StatusOK), newReceiver(t, http.StatusBadGateway)
	d := newTimeline(t, up.taking(), down.taking())
	d.pass(time.Minute, d.proposal("a", "", time.Hour))
	down.answer(http.StatusOK)
	d.pass(15*time.Minute, d.proposal("b", "a", time.Hour))
	d.pass(time.Minute) // a hub may hear that one is withdrawn before it hears of the next
	d.Notifier = NewNotifier(d.path)
	d.pass(time.Minute)
	c := d.proposal("c", "a", time.Hour)
	d.pass(15*time.Minute, c)
	up.wantNotices(t, "the hook that was up", "a")
	down.wantNotices(t, "the hook that missed the first", "b")

	d.pass(time.Minute)
	d.pass(time.Minute, c) // it was approved, and the policy now asks for more
	c.State, c.series = string(api.Unknown), ""
	d.pass(time.Minute, c)
	d.pass(time.Minute, d.proposal("other", "", time.Hour))
	up.wantNotices(t, "after what is news", "a c c other")

	d.pass(2 * seriesGrace)
	if d.pass(0); len(d.told.marks) > 0 {
		t.Errorf("it still keeps %v", d.told.marks)
	}
}

func TestAProposalThatAsksAgainAfterARestartIsNews(t *testing.T) {
	r := newReceiver(t, http.StatusOK)
	d := newTimeline(t, r.taking())
	a := d.proposal("a", "", time.Hour)
	d.pass(time.Minute, a)
	d.pass(time.Minute) // it is approved, and cannot be sent yet
	d.Notifier = NewNotifier(d.path)
	d.pass(time.Minute, a) // the reboot has suspended the standing approval
	r.wantNotices(t, "once it asks again", "a a")
}

func TestABurstMakesOneDigest(t *testing.T) {
	r := newReceiver(t, http.StatusOK)
	d := newTimeline(t, r.taking())
	var open []Notice
	arrive := func(count int, apart, life time.Duration) {
		for range count {
			open = append(open, d.proposal(fmt.Sprint("p", len(open)), "", life))
			d.pass(apart, open...)
		}
	}
	arrive(30, 200*time.Millisecond, time.Hour)
	d.pass(time.Second, open...)
	r.wantNotices(t, "after a burst", "p0×30")
	arrive(10, 5*time.Second, time.Hour)
	r.wantNotices(t, "while that is unanswered", "p0×30")
	d.pass(10*time.Second, open...)
	r.wantNotices(t, "a minute later", "p0×30 p30×10")
	arrive(1, 10*time.Second, 20*time.Second)
	r.wantNotices(t, "with one that cannot wait", "p0×30 p30×10 p40")
	d.pass(time.Second, d.proposal("next", "", time.Hour))
	r.wantNotices(t, "once all are answered", "p0×30 p30×10 p40 next")

	d.pass(time.Hour)
	open = nil
	for i := range 25 {
		open = append(open, d.proposal(fmt.Sprint("q", i), "", time.Hour))
		d.pass(time.Second/2, open...)
	}
	r.wantNotices(t, "in a burst that does not end", "p0×30 p30×10 p40 next q0×20")
}

func TestADigestIsShortAndHasNoPath(t *testing.T) {
	d := newTimeline(t)
	var all []Notice
	for i := range 2000 {
		n := d.proposal(fmt.Sprint(i), "", time.Hour)
		if n.Node = fmt.Sprint("pi-", i%40); i >= 1000 {
			n.TaskName, n.Host = fmt.Sprint(i, strings.Repeat("&", 200)), strings.Repeat("&", 200)
		}
		all = append(all, n)
	}
	title, message := together(all).words()
	if title != "2000 proposals need a person on 40 nodes" || !strings.HasPrefix(message, "1000 × POST to farm from bed; 1 × ") ||
		!strings.HasSuffix(message, "; 998 more.") || len(slackEscapes.Replace(title+message)) > 3000 {
		t.Errorf("it says %s: %s", title, message)
	}
	header, _ := encode(together(all), "ntfy")
	_, body := encode(together(all), "json")
	if header.Get("Click") != "https://pi.test/#/inbox" || strings.Contains(string(body), "private") ||
		strings.Count(string(body), `"proposal"`) != maxListed+1 {
		t.Errorf("it links to %s, and sends %.500s", header.Get("Click"), body)
	}
}

func TestASecondHookHearsOfWhatIsAboutToExpire(t *testing.T) {
	first, second, early := newReceiver(t, http.StatusOK), newReceiver(t, http.StatusOK), newReceiver(t, http.StatusOK)
	both := early.taking("approval", "expiring")
	both.Before = units.Duration(30 * time.Minute)
	d := newTimeline(t, first.taking(), second.taking("expiring"), both)
	slow, quick, unknown := d.proposal("slow", "", time.Hour), d.proposal("quick", "", time.Hour), d.proposal("unknown", "", time.Hour)
	unknown.State = string(api.Unknown)
	d.pass(29*time.Minute, slow, quick, unknown)
	early.wantNotices(t, "before its time", "slow×3")
	d.pass(15*time.Minute, slow, unknown)
	second.wantNotices(t, "before the last quarter", "")
	d.pass(2*time.Minute, slow, unknown)
	second.wantNotices(t, "in the last quarter", "slow!")
	d.Notifier = NewNotifier(d.path)
	d.pass(time.Hour, d.proposal("again", "slow", time.Hour), unknown)
	first.wantNotices(t, "the first hook", "slow×3")
	second.wantNotices(t, "the second hook", "slow!")
	early.wantNotices(t, "the hook with both kinds", "slow×3 slow!")
}

func TestAHookThatHangsHoldsUpNoOther(t *testing.T) {
	release, r := make(chan struct{}), newReceiver(t, http.StatusOK)
	hangs := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-release }))
	defer hangs.Close()
	hooks := []config.Webhook{
		{URL: hangs.URL, Format: "json", Kinds: []string{"approval", "task"}, Digest: alone},
		{URL: r.url, Format: "json", Kinds: []string{"approval", "task"}, Digest: alone},
	}
	log, n := newLog(t, true), NewNotifier(t.TempDir()+"/told.json")
	f := NewForwarder(log.Log)
	var open []Notice
	for i := 1; i <= 3; i++ {
		open = append(open, Notice{Proposal: fmt.Sprint(i)})
		log.end(fmt.Sprint(i), api.Succeeded)
		for {
			notified, forwarded := n.Landed(), f.Landed()
			notices, events := n.Notify(t.Context(), hooks, open, time.Now()), f.Forward(t.Context(), hooks, "", time.Now())
			if notices.Err != nil || events.Err != nil {
				t.Fatalf("the other hook waited until this one failed: %v, %v", notices.Err, events.Err)
			}
			if notices.Waiting == i && events.Waiting == i { // only the first hook lacks any
				break
			}
			select {
			case <-notified:
			case <-forwarded:
			}
		}
	}
	r.expect(t, "beside a hook that hangs", 6, 6)
	close(release)
	if notices, events := notifyAll(t, n, hooks, open, time.Now()), drain(t, f, time.Now(), hooks...); notices != (Outcome{}) || events != (Outcome{}) {
		t.Errorf("once it answers: %+v, %+v", notices, events)
	}
}
