package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"time"

	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/agent/internal/upgrade"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/sync/link"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/release"
)

// ErrRunsNewer refuses an older release. A hub could hold one back, and deliver it once a flaw in it is known.
var ErrRunsNewer = errors.New("a node never goes back (to undo a release, build the earlier code with a higher VERSION)")

const (
	// mostMisses is how often a release may miss a hub that the old version reaches just before and just after. Once can be an outage.
	mostMisses = 2
	// proveTimeout is short, so that an outage seldom ends within it and is held against the release.
	proveTimeout = 30 * time.Second
	// templateRoom is about what the VM of a trial takes on the disk.
	templateRoom = 160 << 20
)

// upgraded is the result of an upgrade.
type upgraded struct {
	Version string `json:"version"`
	Skipped bool   `json:"skipped"`
}

func releases(h *host) upgrade.Store { return upgrade.Store{Home: h.Home} }

// compareRunning orders a release against the running hutch. One that was built from source takes any release.
func compareRunning(h *host, version string) int {
	if !release.IsVersion(h.version) {
		return 1
	}
	return release.Compare(version, h.version)
}

func readUpgrade(h *host, c link.Command) (message.Upgrade, error) {
	order, err := decode[message.Upgrade](c.Body)
	switch {
	case !slices.Contains(h.member.Allows, link.AllowUpgrade):
		err = errors.New("this node takes no release from its fleet (join again on the board, with --allow upgrade)")
	case err != nil:
	case !release.IsVersion(order.Version) || !order.Pack.Valid() || order.Index.Size <= 0 || order.Index.Size > min(order.Pack.Size, release.MaxIndex):
		err = errors.New("the upgrade lacks a version, a pack or an index (send it with hutch fleet upgrade)")
	case order.Arch != runtime.GOARCH:
		err = fmt.Errorf("the release is for %.20q, and this node is %s", order.Arch, runtime.GOARCH)
	case compareRunning(h, order.Version) < 0:
		err = fmt.Errorf("the release is hutch %s, and the node runs %s: %w", order.Version, h.version, ErrRunsNewer)
	}
	return order, err
}

func screenUpgrade(h *host, c link.Command) error {
	_, err := readUpgrade(h, c)
	return err
}

// obeyUpgrade is called again after each fetch and each restart, and goes on from what is stored.
func obeyUpgrade(ctx context.Context, h *host, c link.Command) (any, error) {
	state, err := releases(h).Load()
	if err != nil {
		return nil, err
	}
	if state.Trial != nil && state.Trial.Phase == upgrade.Working {
		<-ctx.Done() // this process is on trial, and whichever runs next has the answer
		return nil, ctx.Err()
	}
	order, err := readUpgrade(h, c)
	if err != nil {
		return nil, err
	}
	own := state.Trial != nil && state.Trial.Command == c.ID
	switch {
	case compareRunning(h, order.Version) == 0:
		return upgraded{order.Version, !own}, checkSameBuild(order)
	case c.Deployment != "" && state.Trial != nil && state.Trial.Relapsed && state.Trial.Program == order.Program: // or it would bring it back for ever
		return nil, fmt.Errorf("the node has gone back from hutch %s: %s", order.Version, state.Trial.Cause)
	case !own:
		if state, err = stageRelease(ctx, h, c, order); err != nil {
			return nil, err
		}
	}
	return nil, advanceTrial(ctx, h, c, state)
}

func checkSameBuild(order message.Upgrade) error {
	digest, err := release.Digest("/proc/self/exe")
	if err == nil && digest != order.Program {
		err = fmt.Errorf("the node runs another build of hutch %s (build this one with a higher VERSION)", order.Version)
	}
	return err
}

// stageRelease asks for the index, then for the chunks that the node lacks, and then unpacks the release.
func stageRelease(ctx context.Context, h *host, c link.Command, order message.Upgrade) (none upgrade.State, _ error) {
	if !c.Fetched.Has(order.IndexRange()) {
		return none, &link.Lacks{Blob: order.Pack, Ranges: []message.Range{order.IndexRange()}}
	}
	packed, readErr := c.Fetched.Read(order.IndexRange())
	index, indexErr := release.ReadIndex(packed, order)
	stock, err := releases(h).Stock()
	if err := cmp.Or(readErr, indexErr, err); err != nil {
		return none, err
	}
	plan, err := index.Plan(ctx, stock)
	if err != nil {
		return none, err
	}
	lacking, room := plan.Lacking(c.Fetched), plan.Room()+releases(h).SnapshotSize()+templateRoom
	for _, r := range lacking {
		room += r.Size
	}
	if err := h.Budget.Check(room); err != nil {
		return none, fmt.Errorf("the release, a VM's template and a copy of the database need %d MiB: %w", room>>20+1, err)
	}
	if len(lacking) > 0 {
		return none, &link.Lacks{Blob: order.Pack, Ranges: lacking}
	}
	h.Budget.Disk.Take(plan.Room())
	defer h.Budget.Disk.Remeasure()
	return releases(h).Stage(upgrade.Release{Version: order.Version, Program: order.Program}, c.ID, func(dir string) error {
		return plan.Unpack(ctx, dir, c.Fetched)
	})
}

// advanceTrial says why the last trial failed, or else has the node restart for the next.
func advanceTrial(ctx context.Context, h *host, c link.Command, state upgrade.State) error {
	t := state.Trial
	t.Cause = h.subject().Blanker().String(t.Cause) // it may be what a crash printed
	if t.Phase == upgrade.Passed {
		return fmt.Errorf("hutch %s passed its trial, but %s runs now (see the node's problems, and send it again)", t.Version, h.version)
	}
	if t.Phase != upgrade.Failed {
		timeout := min(proveTimeout, time.Duration(h.Config.OrDefault().Fleet.Trial))
		proving, cancel := context.WithTimeout(ctx, timeout)
		outage := h.link.Prove(proving)
		cancel()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		// The link may have held the command until an outage was over. An answer that late says nothing about the release.
		if outage == nil && t.Phase == upgrade.Unreached && time.Since(h.started) < 2*timeout {
			t.Misses++
		}
		switch {
		case outage != nil:
			t.Phase = upgrade.Ready
			return cmp.Or(releases(h).Save(state), fmt.Errorf("hutch %s waits for its trial, since %w; %w", t.Version, outage, link.ErrLater))
		case t.Misses < mostMisses:
			return beginUpgradeTrial(ctx, h, c, state)
		}
		t.Phase, t.Cause = upgrade.Failed, fmt.Sprintf("%s (in %d trials, and %s reached it after each)", t.Cause, t.Misses, h.version)
		if err := releases(h).Save(state); err != nil {
			return err
		}
	}
	slog.Warn("an upgrade has failed its trial", "release", t.Version, "cause", t.Cause)
	return fmt.Errorf("hutch %s failed its trial, and the node is back on %s: %s", t.Version, h.version, t.Cause)
}

func beginUpgradeTrial(ctx context.Context, h *host, c link.Command, state upgrade.State) error {
	t := state.Trial
	detail := fmt.Sprintf("try hutch %s in place of %s", t.Version, h.version)
	if t.Cause != "" {
		detail += ", again after: " + t.Cause
	}
	if err := h.DB.Append(audit.Record{Kind: audit.Config, Principal: c.Principal(), Message: c.ID, Digest: t.Program, Detail: detail}); err != nil {
		return err
	}
	t.Phase = upgrade.Due
	if err := releases(h).Save(state); err != nil {
		return err
	}
	select {
	case h.upgradeDue <- struct{}{}:
	default: // the node has been told
	}
	<-ctx.Done()
	return ctx.Err()
}

// dropUnwantedRelease frees the room of a release whose command was recalled or has expired.
func dropUnwantedRelease(h *host) {
	if err := releases(h).DropWaiting(func(command string) bool { return link.IsAccepted(h.link, command) }); err != nil {
		slog.Warn("a release that is no longer wanted may stay on the disk", "error", err)
	}
}

// ProbeHub is for a node that has not been started. It returns nil once the hub has answered, and tells the hub nothing.
func ProbeHub(ctx context.Context, n node.Parts) error {
	member, err := link.Joined(n.Home)
	if member == nil {
		return cmp.Or(err, errors.New("the node is in no fleet"))
	}
	l, err := link.Open(n.DB, member, &host{Parts: n, member: member}, n.Home.Path("incoming"))
	if err != nil {
		return err
	}
	if err := link.Probe(ctx, l); err != nil {
		return fmt.Errorf("%w: %w", upgrade.ErrUnreached, err)
	}
	return nil
}

// UpgradeDue yields once the node is to stop, and to start again for the trial of a release.
func (f *Fleet) UpgradeDue() <-chan struct{} { return f.upgradeDue }

// Prove is for a release on trial. It returns nil once the hub has answered the running link, if the release is still wanted.
func (f *Fleet) Prove(ctx context.Context) error {
	f.mu.Lock()
	l, problem := f.link, f.problem
	f.mu.Unlock()
	if l == nil {
		return cmp.Or(problem, errors.New("the node is in no fleet"))
	}
	if err := l.Prove(ctx); err != nil {
		return fmt.Errorf("%w: %w", upgrade.ErrUnreached, err)
	}
	state, err := upgrade.Store{Home: f.parts.Home}.Load()
	if err == nil && state.Trial != nil && !link.IsAccepted(l, state.Trial.Command) {
		err = errors.New("its command has expired, or was cancelled")
	}
	return err
}

// CheckFormat says why this program cannot read the node's membership, or returns nil.
func (h Hub) CheckFormat() error {
	_, err := link.Joined(home.Dir(h))
	return err
}
