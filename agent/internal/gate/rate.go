package gate

import (
	"fmt"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/internal/grant"
)

// rates are token buckets: one per line for each task with its descendants, and one per policy line for the node.
// These are in memory. The approval store counts writes as well, on disk.
type rates struct {
	mu      sync.Mutex
	fullAt  map[rateKey]time.Time // when each bucket is full again
	sweptAt time.Time
}

type rateKey struct{ task, line string }

// take takes a token from every bucket, or from none, and then says how long to wait.
func (r *rates) take(task *Task, limits []grant.Rate, now time.Time) (over grant.Rate, wait time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.fullAt == nil {
		r.fullAt = map[rateKey]time.Time{}
	}
	if now.Sub(r.sweptAt) > time.Minute {
		maps.DeleteFunc(r.fullAt, func(_ rateKey, full time.Time) bool { return full.Before(now) })
		r.sweptAt = now
	}
	taken := map[rateKey]time.Time{}
	for _, limit := range limits {
		key := rateKey{task.rateScope(limit), limit.Key}
		debt := max(r.fullAt[key].Sub(now), 0) + limit.Per/time.Duration(limit.Count)
		if debt-limit.Per > wait {
			over, wait = limit, debt-limit.Per
		}
		taken[key] = now.Add(debt)
	}
	if wait == 0 {
		maps.Copy(r.fullAt, taken)
	}
	return over, wait
}

func (c *call) checkRate() *http.Response {
	if len(c.verdict.Rates) == 0 {
		return nil
	}
	over, wait := c.gate.rates.take(c.task, c.verdict.Rates, time.Now())
	if wait == 0 {
		return nil
	}
	return c.refuseOverRate(&approval.RateError{Rate: approval.Rate{Line: over.Key, Count: over.Count, Per: over.Per}, Wait: wait})
}

func (c *call) refuseOverRate(over *approval.RateError) *http.Response {
	reply := c.refuse(http.StatusTooManyRequests, over)
	reply.Header.Set("Retry-After", fmt.Sprint(int(over.Wait.Seconds())+1))
	return reply
}

// rateScope is the task or the schedule that a rate counts for, or "" for the node.
func (t *Task) rateScope(limit grant.Rate) string {
	if limit.Policy {
		return ""
	}
	if t.Schedule != "" && limit.Generation == len(t.AncestorIDs) {
		return "schedule " + t.Owner + "/" + t.Schedule
	}
	return t.idOf(limit.Generation)
}

// rates converts a verdict's rates for the approval store.
func (t *Task) rates(v grant.Verdict) (rates []approval.Rate) {
	for _, limit := range v.Rates {
		rates = append(rates, approval.Rate{Scope: t.rateScope(limit), Line: limit.Key, Count: limit.Count, Per: limit.Per})
	}
	return rates
}
