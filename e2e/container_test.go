package e2e

import (
	"strings"
	"testing"
)

// An ordinary user is the harder case, since root is exempt from several limits.
func TestAGuestHasAContainersDefaults(t *testing.T) {
	t.Parallel()
	u := newUpstream(t, nil, "a.test")
	n := newNode(t, u.hosts)
	checks := []struct{ what, script, want string }{
		{"open files", `ulimit -Sn; ulimit -Hn; exec 5000</dev/null`, "65536 1048576"},
		{"processes", `ulimit -u; cat /proc/sys/kernel/threads-max /proc/sys/kernel/pid_max`, "unlimited 262144 4194304"},
		{"files of all processes", `cat /proc/sys/fs/file-max /proc/sys/fs/inotify/max_user_watches`, "2147483647 1048576"},
		{"the user", `id; umask`, "uid=65534(nobody) gid=65534(nogroup) groups=65534(nogroup) 0022"},
		{"the host's name", `echo $HOSTNAME; cat /etc/hostname; hostname -f; hostname -i`, "hutch hutch hutch 198.18.0.1"},
		{"mounts", `awk '$2 ~ /shm|mqueue|pts/ { print $2 }' /etc/mtab | sort; touch /dev/mqueue/q /dev/shm/s`, "/dev/mqueue /dev/pts /dev/shm"},
		{"devices", `cd /dev; stat -Lc %a null zero full random urandom tty ptmx | uniq`, "666"},
		{"a low port at the VM's own address", `echo served | nc -l -p 80 & until nc hutch 80 2>/dev/null; do sleep 0.1; done`, "served"},
		{"a default route", `ip route | cut -d' ' -f1`, "default"},
		{"a name's address", `nslookup -type=a a.test | awk '/^Address: / { print $2 }'`, "29.176.0.1"},
		{"an address's name", `nslookup 29.176.0.1 | awk '/name =/ { print $NF }'`, "a.test"},
		{"a URL with that address", `curl -ksS https://29.176.0.1/pinned`, "GET /pinned #1"},
		{"a URL with an address that no name has", `curl -sS http://29.176.9.9/ | jq -r .url`, "http://29.176.9.9/"},
		{"a name under localhost", `nslookup -type=a app.localhost | awk '/^Address: / { print $2 }'`, "127.0.0.1"},
		{"a Java that is yet to be installed", `echo $JAVA_TOOL_OPTIONS`, "-Djavax.net.ssl.trustStore=/etc/hutch/cacerts -Xmx64m"},
	}
	var script strings.Builder
	for _, check := range checks {
		script.WriteString("echo $( (" + check.script + ") 2>&1)\n")
	}
	n.file("checks.sh", script.String())
	lines := strings.Split(n.ok("run", n.file("task.yaml", `{user: nobody, timeout: 2m, checkpoints: false, env: {JAVA_TOOL_OPTIONS: -Xmx64m},
  inputs: [checks.sh], grants: [read: "https://a.test/**"], steps: [run: sh checks.sh]}`)), "\n")
	if len(lines) != len(checks) {
		t.Fatalf("the task printed %q", lines)
	}
	for i, check := range checks {
		equal(t, check.what, lines[i], check.want)
	}
}
