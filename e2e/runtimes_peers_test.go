//go:build peers

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// runtimeRoots holds the root folders that scripts/runtimes.sh makes.
const runtimeRoots = "../.cache/runtimes/"

// newRuntimesNode returns a node with the image of runtimes, and a site for them to reach.
func newRuntimesNode(t *testing.T) (*node, *upstream) {
	site := newUpstream(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch filepath.Base(r.URL.Path) {
		case "repodata.json":
			fmt.Fprint(w, `{"packages": {"greeting-1.0-0.tar.bz2": {"name": "greeting", "version": "1.0", "build": "0", "build_number": 0}}}`)
		case "repodata.json.zst", "repodata_shards.msgpack.zst":
			http.NotFound(w, r)
		case "page":
			// Chromium does not let a public page fetch from an address that it takes for the local network's.
			w.Header().Set("Content-Security-Policy", "treat-as-public-address")
			w.Header().Set("Content-Type", "text/html")
			fmt.Fprint(w, `<img src="https://cdn.test`+r.URL.Path+`/picture">`)
		default:
			fmt.Fprint(w, "# granted\n")
		}
	}), "site.test", "cdn.test")
	n := stoppedNode(t, site.hosts)
	n.start()
	root, err := filepath.Abs(runtimeRoots + "runtimes")
	must(t, err)
	n.ok("image", "import", root, "runtimes")
	return n, site
}

func (n *node) runInRuntimes(user, script string) string {
	n.t.Helper()
	n.file("script.sh", script)
	id := n.ok("run", "-d", n.file("task.yaml", `{image: runtimes, memory: 2GiB, checkpoints: false, user: "`+user+`", inputs: [.],
  grants: [read: "https://site.test/**", read: "https://cdn.test/**"], steps: [run: sh -ex script.sh]}`))
	n.awaitState(id, "succeeded")
	return n.ok("logs", id)
}

// reach runs each command with $URL set to a path of its own, and wants a request at or under that path and the suffix.
func (n *node) reach(site *upstream, user, suffix string, commands map[string]string) {
	n.t.Helper()
	var script strings.Builder
	for _, name := range slices.Sorted(maps.Keys(commands)) {
		fmt.Fprintf(&script, "export URL=https://site.test/%s/%s\n%s\n", user, name, commands[name])
	}
	out := n.runInRuntimes(user, script.String())
	for name := range commands {
		path := "/" + user + "/" + name + suffix
		if !slices.ContainsFunc(site.requests(""), func(r request) bool { return strings.HasPrefix(r.target+"/", path+"/") }) {
			n.t.Errorf("%s made no request for %s:\n%s", name, path, out)
		}
	}
}

const loadPage = " --disable-gpu --disable-background-networking --disable-component-update --no-first-run --dump-dom $URL/page"

// TestPeerRuntimes shares one node among its parts, since the image is large.
func TestPeerRuntimes(t *testing.T) {
	t.Parallel()
	shared, site := newRuntimesNode(t)
	for name, check := range map[string]func(*testing.T, *node, *upstream){"chromium": checkHeadlessShell, "languages": checkLanguages} {
		t.Run(name, func(t *testing.T) { check(t, &node{t: t, home: shared.home, dir: t.TempDir(), cmd: shared.cmd}, site) })
	}
}

// The headless shell, which Playwright starts by default, has only the NSS database to go by.
func checkHeadlessShell(_ *testing.T, n *node, site *upstream) {
	n.reach(site, "root", "/page/picture", map[string]string{"shell": "chromium-headless-shell --no-sandbox" + loadPage})
	n.reach(site, "1000", "/page/picture", map[string]string{"shell": "chromium-headless-shell" + loadPage})
}

// TestWholeBrowsers is not among the peers, since each takes minutes to start in an emulated VM.
func TestWholeBrowsers(t *testing.T) {
	n, site := newRuntimesNode(t)
	// No NSS database is in this home, so only the policy can make Chromium trust the gate.
	n.reach(site, "1000", "/page/picture", map[string]string{"chromium": "HOME=$(mktemp -d) chromium --headless" + loadPage})
	n.file("user.js", `user_pref("datareporting.policy.dataSubmissionEnabled", false); user_pref("datareporting.healthreport.uploadEnabled", false);`)
	n.reach(site, "1000", "/page/picture", map[string]string{"firefox": "firefox-esr --headless --profile /task --screenshot /tmp/page.png $URL/page"})
}

func checkLanguages(t *testing.T, n *node, site *upstream) {
	n.file("Get.java", `class Get { public static void main(String[] a) throws Exception { new java.net.URL(a[0]).openStream().read(); } }`)
	if r := capture(exec.Command(runtimeRoots+"runtimes/opt/conda/bin/javac", "--release", "11", n.dir+"/Get.java")); r.code != 0 {
		t.Fatal(r.stderr)
	}
	n.file("get.mjs", "await fetch(process.env.URL)")
	n.file("guard.py", `
import certifi, ipaddress, socket, ssl, sys, urllib.request
for *_, (address, _) in socket.getaddrinfo("site.test", 443, flags=socket.AI_ADDRCONFIG):
    parsed = ipaddress.ip_address(address)
    assert parsed.is_global and not (parsed.is_private or parsed.is_reserved or parsed.is_multicast), address
    assert socket.gethostbyaddr(address)[0] == "site.test"
socket.socket(socket.AF_INET, socket.SOCK_DGRAM, socket.IPPROTO_ICMP)  # as ping does
urllib.request.urlopen(sys.argv[1], context=ssl.create_default_context(cafile=certifi.where()))
`)
	n.file("guard.cjs", `require("dns").lookup("site.test", (_, address) => {
  require("assert").equal(require("/usr/share/nodejs/ipaddr.js").parse(address).range(), "unicast");
  fetch(process.argv[2]);
})`)
	const conda, quick = "/opt/conda/bin/", " -XX:TieredStopAtLevel=1 -cp . Get $URL"
	n.reach(site, "nobody", "", map[string]string{
		"debian-java": "/usr/lib/jvm/default-java/bin/java" + quick,
		"pkcs12-java": conda + "java" + quick,
		"later-java":  "JAVA_TOOL_OPTIONS=-Djavax.net.ssl.trustStore=/etc/hutch/cacerts " + conda + "java" + quick,
		"ruby":        `ruby --disable-gems -rnet/http -e 'Net::HTTP.get(URI(ARGV[0]))' $URL`,
		"php":         `/usr/bin/php[0-9]* -d extension=curl -r 'exit(curl_exec(curl_init($argv[1])) ? 0 : 1);' $URL`,
		"gnutls":      "wget -qO- $URL",
		"deno":        "DENO_NO_UPDATE_CHECK=1 " + conda + "deno run -A get.mjs",
		"bun":         "DO_NOT_TRACK=1 bun get.mjs",
		"uv":          conda + "uv pip compile --quiet --python " + conda + "python $URL/requirements.txt",
		"mamba":       conda + "micromamba search --root-prefix /tmp/mamba --override-channels -c $URL greeting",
		"python":      conda + "python guard.py $URL",
		"node":        "node guard.cjs $URL",
	})
	// conda-forge's NSS is years newer than the one that Debian's Chromium uses.
	out := n.runInRuntimes("nobody", "cd /opt/conda/bin; db=sql:$HOME/.pki/nssdb; ./certutil -N --empty-password -d $db; ./certutil -L -h all -d $db")
	contains(t, strings.Join(strings.Fields(out), " "), "hutch guest CA C,,")
}

// TestPeerOtherDistributionsStores lays Debian's OpenSSL out as other distributions do, with their links.
func TestPeerOtherDistributionsStores(t *testing.T) {
	t.Parallel()
	n := stoppedNode(t, "")
	n.start()
	for name, layout := range map[string]struct {
		script  string
		bundles []string
	}{
		"fedora": {`rm -r etc/ssl/certs; extracted=/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem
			mkdir -p etc/pki/tls/certs etc/pki/ca-trust/extracted/pem etc/pki/ca-trust/source/anchors; mv public .$extracted
			ln -s $extracted etc/pki/tls/cert.pem; ln -s $extracted etc/pki/tls/certs/ca-bundle.crt; ln -s ../pki/tls/certs etc/ssl/certs`,
			[]string{"/etc/pki/tls/cert.pem", "/etc/ssl/certs/ca-bundle.crt", "/etc/pki/ca-trust/source/anchors/*"}},
		"suse": {`rm -r etc/ssl/certs; mkdir -p var/lib/ca-certificates/pem etc/pki/trust/anchors; mv public var/lib/ca-certificates/ca-bundle.pem
			ln -s /var/lib/ca-certificates/ca-bundle.pem etc/ssl; ln -s /var/lib/ca-certificates/pem etc/ssl/certs`,
			[]string{"/etc/ssl/ca-bundle.pem", "/var/lib/ca-certificates/ca-bundle.pem", "/etc/pki/trust/anchors/*"}},
		// This one also has things where hutch expects folders, and must boot all the same.
		"alpine": {`ln -s certs/ca-certificates.crt etc/ssl/cert.pem; touch etc/firefox etc/opt root/.pki`, []string{"/etc/ssl/cert.pem"}},
	} {
		root := filepath.Join(t.TempDir(), name)
		const prepare = `cp -a "$1" "$2"; cd "$2"; cp etc/ssl/certs/ca-certificates.crt public; cp public company.pem; `
		if r := capture(exec.Command("sh", "-ec", prepare+layout.script, "sh", runtimeRoots+"openssl", root)); r.code != 0 {
			t.Fatal(r.stderr)
		}
		n.ok("image", "import", root, name)
		n.file("own.pem", readFile(t, root+"/company.pem"))
		script := `openssl s_client -connect a.test:443 -servername a.test </dev/null | openssl x509 >leaf.pem
			verify() { env -i /usr/bin/openssl verify -no-CAstore "$@" leaf.pem; }
			verify -no-CAfile -CApath /etc/ssl/certs
			for bundle in $REQUESTS_CA_BUNDLE ` + strings.Join(layout.bundles, " ") + `; do verify -no-CApath -CAfile $bundle; done
			test $(grep -c BEGIN ` + layout.bundles[0] + `) = $(($(grep -c BEGIN $PIP_CERT) + 1))`
		spec, err := json.Marshal(map[string]any{
			"image": name, "checkpoints": false, "inputs": "own.pem", "steps": map[string]any{"run": []string{"sh", "-exc", "cd /task; " + script}},
			// The image's bundle gains the CA, and the task's input does not.
			"env": map[string]string{"REQUESTS_CA_BUNDLE": "/company.pem", "PIP_CERT": "/task/own.pem"},
		})
		must(t, err)
		equal(t, name+": stores that trust the gate", strings.Count(n.ok("run", n.file("task.json", string(spec))), "leaf.pem: OK"), len(layout.bundles)+2)
	}
}
