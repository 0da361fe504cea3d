package e2e

import (
	"fmt"
	"testing"
)

func TestADeploymentBringsItsReleaseFirst(t *testing.T) {
	t.Parallel()
	f, n := newFleet(t), stoppedNode(t, "")
	n.installation = installVersion(t, "1.0")
	n.start()
	f.enrol(n, "pi", "--allow", "apply,upgrade")
	deploy := func(release, site string) []string {
		file := f.file("all.yaml", fmt.Sprintf("{name: all, select: {}, hutch: %s, config: {labels: {site: %s}}}", release, site))
		return []string{"fleet", "deploy", file, "--wait", "5m"}
	}
	want := func(version, site string) {
		t.Helper()
		eventually(t, "the node is "+version+" at "+site, func() bool {
			m := f.member("pi")
			return m.Version == version && m.Labels["site"] == site
		})
	}
	crashing := releaseOf(t, n.installation, "1.1", `rm -r $lib/images; printf '#!/bin/sh\necho "panic: junk" >&2; exit 2' >bin/hutch`)
	f.fails(1, deploy(crashing, "north"), "1 of 1 nodes have failed")
	contains(t, f.ok("fleet", "deployments"), "hutch 1.1 failed its trial", "panic: junk")
	want("1.0", "")

	contains(t, f.ok(deploy(releaseOf(t, n.installation, "1.2", ""), "south")...), "converged")
	want("1.2", "south")

	// The file before goes back on all but the release.
	contains(t, f.ok(deploy(crashing, "north")...), "converged")
	want("1.2", "north")
}
