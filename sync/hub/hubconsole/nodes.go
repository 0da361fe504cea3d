package hubconsole

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/console"
	"github.com/hutch/hutch/internal/metrics"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/sync/hub"
	"github.com/hutch/hutch/sync/view"
)

func showNode(n view.Node) console.Node {
	shown := console.Node{
		Name: n.Name, Labels: n.Labels, State: n.State, LastContact: n.LastContact, Backlog: n.Backlog, Commands: n.Waiting, Version: n.Version,
		Tasks:    map[api.State]int{api.Running: n.Running, api.Queued: n.Queued, api.Parked: n.Parked},
		Problems: slices.Clone(n.Problems), Power: api.Power{Watts: n.Watts, Estimated: n.Estimated, Budget: n.Budget, Board: n.Board},
		OfflineSince: n.OfflineSince, NoBroker: n.NoBroker, Measured: n.Measured, Address: addressOf(n), Wiped: n.Wiped,
	}
	shown.Power.Temperature, shown.Power.Battery = n.Celsius, n.Battery
	if n.FreeMiB != nil {
		shown.DiskFree = new(*n.FreeMiB * float64(units.MiB))
	}
	if retired(n) { // its last status is not how it is now
		shown.Tasks, shown.Problems, shown.Power = nil, nil, api.Power{Board: n.Board}
	}
	if n.Alarm != "" {
		shown.Problems = append(shown.Problems, "its audit log does not verify: "+n.Alarm+" (find the cause, then run hutch fleet alarm ack)")
	}
	if n.OverQuota != "" {
		shown.Problems = append(shown.Problems, n.OverQuota)
	}
	for _, alarm := range n.Acknowledged {
		shown.Notes = append(shown.Notes, alarm.Summary())
	}
	return shown
}

// Nodes searches the names, the labels as KEY=VALUE, and the states.
func (b backend) Nodes(_ context.Context, filter console.Filter) (console.Page[console.Node], error) {
	page, search, last := console.Page[console.Node]{Items: []console.Node{}}, strings.ToLower(filter.Search), ""
	which := hub.Selector{After: filter.After, Retired: true}
	if search == "" {
		which.Limit = console.PageSize + 1
	}
	for _, n := range b.hub.Nodes.List(which) {
		words := n.Name + "\n" + n.State
		for key, value := range n.Labels {
			words += "\n" + key + "=" + value
		}
		if !strings.Contains(strings.ToLower(words), search) {
			continue
		}
		if len(page.Items) == console.PageSize {
			page.Next = last
			break
		}
		page.Items, last = append(page.Items, showNode(n)), n.Address
	}
	return page, nil
}

func (b backend) Node(_ context.Context, name string) (console.Node, error) {
	n, err := b.hub.Nodes.Find(name)
	if err != nil {
		return console.Node{}, err
	}
	shown := showNode(n)
	if !retired(n) {
		shown.Deployments = b.deployedOn(n.Name)
	}
	waiting, err := b.waiting(n.Address)
	shown.Proposals, shown.Power.History = waiting[n.Name], b.hub.Nodes.Draw(n.Address)
	return shown, err
}

// waiting counts the proposals that need a person, by node: of one, or of all.
func (b backend) waiting(address string) (map[string]int, error) {
	counts := map[string]int{}
	for which := (hub.Filter{Node: address}); ; {
		page, err := b.hub.Proposals.List(which)
		for _, p := range page.Items {
			if console.NeedsPerson(p.Proposal) {
				counts[p.Node]++
			}
		}
		which.Before = page.Next
		if page.Next == 0 || err != nil {
			return counts, err
		}
	}
}

// Verification has nothing to do again: the hub stores no record before it has checked it.
func (b backend) Verification(name string, _ bool) (console.Verification, error) {
	nodes := make([]view.Node, 1)
	var err error
	if name == "" {
		nodes = b.hub.Nodes.List(hub.Selector{Retired: true})
	} else if nodes[0], err = b.hub.Nodes.Find(name); err != nil {
		return console.Verification{}, err
	}
	v := console.Verification{State: console.Verified}
	for _, n := range nodes {
		v.Records += n.Records
		for _, alarm := range n.Acknowledged {
			if len(v.Notes) < console.PageSize {
				v.Notes = append(v.Notes, "node "+n.Address+": "+alarm.Summary())
			}
		}
		if n.Alarm != "" && len(v.Problems) < console.PageSize {
			v.State, v.Problems = console.Failed, append(v.Problems, "node "+n.Address+": "+n.Alarm)
		}
	}
	return v, nil
}

// Health fails while the hub has no broker.
func (b backend) Health() error {
	if status := b.hub.Status(); status.Broker == "" {
		return errors.New("the hub has no broker: " + cmp.Or(status.Problem, "it is still connecting"))
	}
	return nil
}

func (b backend) Measure(_ context.Context, page *metrics.Page) error {
	status, members := b.hub.Status(), b.hub.Nodes.List(hub.Selector{})
	waiting, err := b.waiting("")
	schedules := map[string][]api.Schedule{}
	for _, s := range b.hub.Nodes.Schedules(hub.Selector{}) {
		schedules[s.Node] = append(schedules[s.Node], s.Schedule)
	}
	nodes := make([]console.Node, len(members))
	for i, n := range members {
		nodes[i] = showNode(n)
		nodes[i].Proposals, nodes[i].Failing = waiting[n.Name], console.CountFailing(schedules[n.Name])
	}
	console.MeasureNodes(page, nodes)
	each := func(metric metrics.Metric, value func(view.Node) float64) {
		for _, n := range members {
			metric.Set(value(n), "node", n.Name)
		}
	}
	each(page.Gauge("hutch_node_online", "1 while the node is connected."), func(n view.Node) float64 { return metrics.Bool(n.Online) })
	each(page.Gauge("hutch_node_last_contact_seconds", "The Unix time of its last message."),
		func(n view.Node) float64 { return float64(max(n.LastContact.Unix(), 0)) })
	each(page.Gauge("hutch_node_backlog_records", "Audit records that it has yet to send."), func(n view.Node) float64 { return float64(n.Backlog) })
	each(page.Gauge("hutch_node_alarm", "1 if its audit log does not extend the hub's copy."), func(n view.Node) float64 { return metrics.Bool(n.Alarm != "") })
	each(page.Counter("hutch_audit_records_total", "Records that the hub has verified."), func(n view.Node) float64 { return float64(n.Records) })
	each(page.Counter("hutch_node_alarms_acknowledged_total", "Alarms that the admin has acknowledged."),
		func(n view.Node) float64 { return float64(len(n.Acknowledged)) })
	each(page.Gauge("hutch_node_stored_bytes", "What counts to its quota at the hub."), func(n view.Node) float64 { return float64(n.Stored) })
	page.Gauge("hutch_hub_quota_bytes", "What the hub stores for each node, at most.").Set(float64(status.Quota))
	b.measureDeployments(page)
	ignored := page.Counter("hutch_hub_ignored_messages_total", "Messages from the broker that counted for nothing.")
	for _, fault := range slices.Sorted(maps.Keys(status.Ignored)) {
		ignored.Set(float64(status.Ignored[fault]), "fault", string(fault))
	}
	return err
}
