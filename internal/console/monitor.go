package console

import (
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/metrics"
)

// health is open to all, so it does not say what is wrong.
func (s *Service) health(w http.ResponseWriter) {
	if s.Backend.Health() != nil {
		http.Error(w, "not healthy: see hutch status", http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ok\n")
}

func (s *Service) metrics(w http.ResponseWriter, r *http.Request, site *site) {
	if !site.mayScrape(r) {
		w.Header().Set("WWW-Authenticate", "Bearer")
		http.Error(w, "send the token from console.metrics_token_file", http.StatusUnauthorized)
		return
	}
	var page metrics.Page
	if err := s.Backend.Measure(r.Context(), &page); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	page.Gauge("hutch_healthy", "1 while the health route answers ok.").Set(metrics.Bool(s.Backend.Health() == nil))
	backlog, _ := s.undelivered()
	page.Gauge("hutch_webhook_backlog", "Notices that are still to be delivered, and events that a webhook is behind by.").Set(float64(backlog))
	w.Header().Set("Content-Type", metrics.ContentType)
	_, _ = page.WriteTo(w)
}

// mayScrape asks for a token unless only this machine can reach the console. Behind a proxy, every client seems to be local.
func (s *site) mayScrape(r *http.Request) bool {
	if s.settings.MetricsTokenFile == "" {
		return s.local && s.address.IP.IsLoopback() && config.IsLoopback(hostname(r.Host))
	}
	stored, _ := os.ReadFile(s.settings.MetricsTokenFile)
	given, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	return ok && given != "" && hash(given) == hash(string(api.CleanSecret(stored)))
}

// MeasureNodes adds the metrics that a node and a hub have in common.
func MeasureNodes(page *metrics.Page, nodes []Node) {
	each := func(name, help string, value func(Node) float64) {
		metric := page.Gauge(name, help)
		for _, n := range nodes {
			metric.Set(value(n), "node", n.Name)
		}
	}
	tasks := page.Gauge("hutch_tasks", "Tasks that have not ended.")
	for _, n := range nodes {
		for _, state := range []api.State{api.Queued, api.Running, api.Parked} {
			tasks.Set(float64(n.Tasks[state]), "node", n.Name, "state", string(state))
		}
	}
	each("hutch_proposals_waiting", "Proposals that wait for a person.", func(n Node) float64 { return float64(n.Proposals) })
	each("hutch_problems", "Problems that hutch status lists.", func(n Node) float64 { return float64(len(n.Problems)) })
	each("hutch_power_watts", "What the board draws.", func(n Node) float64 { return n.Power.Watts })
	each("hutch_power_estimated", "1 if the watts come from a model and not a sensor.", func(n Node) float64 { return metrics.Bool(n.Power.Estimated) })
	each("hutch_power_budget_watts", "What the board may draw; 0 without a budget.", func(n Node) float64 { return n.Power.Budget })
	each("hutch_schedules_failing", "Schedules that have a problem, or a failed run and no good one since.", func(n Node) float64 { return float64(n.Failing) })
	// A node that has no such reading has no sample, since 0 would raise an alert.
	eachKnown := func(name, help string, value func(Node) *float64) {
		metric := page.Gauge(name, help)
		for _, n := range nodes {
			if reading := value(n); reading != nil {
				metric.Set(*reading, "node", n.Name)
			}
		}
	}
	eachKnown("hutch_temperature_celsius", "The board's temperature.", func(n Node) *float64 { return n.Power.Temperature })
	eachKnown("hutch_battery_percent", "The battery's charge.", func(n Node) *float64 { return n.Power.Battery })
	eachKnown("hutch_disk_free_bytes", "What is left of the node's space budget.", func(n Node) *float64 { return n.DiskFree })
}

// CountFailing is Node.Failing for a node's schedules.
func CountFailing(schedules []api.Schedule) (failing int) {
	for _, s := range schedules {
		if s.LastError != "" || s.Problem != "" {
			failing++
		}
	}
	return failing
}
