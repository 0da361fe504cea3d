//go:build peers

package e2e

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"
)

// runClients runs a script in the image with Debian's clients, and returns the task's id and output.
func (n *node) runClients(image, taskKeys, script string) (id, output string) {
	n.t.Helper()
	n.file("script.sh", script)
	id = n.ok("run", "-d", n.file("task.yaml", "{image: "+image+", memory: 1GiB, inputs: [.], steps: [{run: sh -ex script.sh}], "+taskKeys+"}"))
	n.awaitState(id, "succeeded")
	return id, n.ok("logs", id)
}

// TestPeerClients shares one node among its parts, since the image is large.
func TestPeerClients(t *testing.T) {
	t.Parallel()
	n := stoppedNode(t, "")
	n.start()
	n.importRoot("clients")
	for _, part := range []struct {
		name  string
		check func(*testing.T, *node)
	}{{"trust", checkTrust}, {"openai", checkOpenAI}, {"language", checkLanguageModels}, {"packages", checkPackages}} {
		t.Run(part.name, func(t *testing.T) {
			part.check(t, &node{t: t, home: n.home, dir: t.TempDir(), env: n.env, cmd: n.cmd})
		})
	}
}

func checkTrust(t *testing.T, n *node) {
	api := newUpstream(t, nil, "api.test")
	n.configure(api.hosts)
	n.file("get.py", `
import requests, ssl, sys, urllib.request
base = "https://api.test/" + sys.argv[1]
print(urllib.request.urlopen(base + "/urllib").read().decode())
print(requests.get(base + "/requests").text)
strict = ssl.create_default_context()
strict.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN  # the default from Python 3.13 on
print(urllib.request.urlopen(base + "/strict", context=strict).read().decode())
`)
	n.file("get.mjs", "console.log(await (await fetch(`https://api.test/${process.argv[2]}/fetch`)).text())")
	_, out := n.runClients("clients", `grants: [{read: "https://api.test/**"}]`, `
		python3 get.py usual
		node get.mjs usual
		env -i /usr/bin/python3 get.py bare
		env -i /usr/bin/node get.mjs bare
		env -i /usr/bin/curl -sS https://api.test/bare/curl
		openssl s_client -connect api.test:443 -servername api.test </dev/null | openssl x509 >leaf.pem
		env -i /usr/bin/openssl verify -x509_strict -purpose sslserver -verify_hostname api.test leaf.pem
		cp $SSL_CERT_FILE ca.pem
		openssl verify -x509_strict -check_ss_sig -CAfile ca.pem ca.pem`)
	contains(t, out, "leaf.pem: OK", "ca.pem: OK", "GET /bare/curl #")
	for _, client := range []string{"urllib", "requests", "strict", "fetch"} {
		contains(t, out, "GET /usual/"+client+" #", "GET /bare/"+client+" #")
	}
}

// checkOpenAI gets its second event only after it has reported the first, so a buffered stream cannot pass.
func checkOpenAI(t *testing.T, n *node) {
	const key = "sk-kept-on-the-host-4711"
	seen := make(chan struct{})
	api := newUpstream(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, "{}")
			close(seen)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		say := func(word string) {
			fmt.Fprintf(w, `data: {"choices":[{"index":0,"delta":{"content":%q}}]}`+"\n\n", word)
			_ = http.NewResponseController(w).Flush()
		}
		say("first")
		select {
		case <-seen:
		case <-r.Context().Done():
		}
		if r.Header.Get("X-Abort") != "" {
			panic(http.ErrAbortHandler)
		}
		say("second")
		fmt.Fprint(w, "data: [DONE]\n\n")
	}), "api.openai.com")
	n.configure(api.hosts)
	n.setSecret("OPENAI_API_KEY", key)
	n.file("chat.cjs", `
const { OpenAI } = require("/opt/sdk/node_modules/openai");
const client = new OpenAI({ maxRetries: 0 });
async function chat(headers, onWord) {
  const stream = await client.chat.completions.create({ model: "m", stream: true, messages: [] }, { headers });
  for await (const chunk of stream) await onWord(chunk.choices[0].delta.content);
}
(async () => {
  await chat({}, async (word) => {
    console.log("word", word);
    if (word == "first") await client.models.retrieve("m");
  });
  await chat({ "X-Abort": "1" }, () => {}).then(() => console.log("clean end"), () => console.log("abort is an error"));
})();
`)
	_, out := n.runClients("clients", "use: [openai]", "env; node chat.cjs")
	contains(t, out, "word first\nword second\nabort is an error", "OPENAI_API_KEY=")
	equal(t, "the task saw the key", strings.Contains(out, key), false)
	equal(t, "requests", len(api.requests("")), 3)
	for _, r := range api.requests("") {
		equal(t, "Authorization", r.header.Get("Authorization"), "Bearer "+key)
	}
}

func checkPackages(t *testing.T, n *node) {
	indexes := t.TempDir()
	build := exec.Command("sh", "-ec", buildIndexes)
	build.Dir = indexes
	if r := capture(build); r.code != 0 {
		t.Fatal(r.stderr)
	}
	server := newUpstream(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.FileServer(http.Dir(indexes+"/"+r.Host)).ServeHTTP(w, r)
	}), "pypi.org", "files.pythonhosted.org", "registry.npmjs.org", "deb.debian.org")
	n.configure(server.hosts)

	id, out := n.runClients("clients", "use: [pypi, npm, apt]", `
		pip install --break-system-packages --disable-pip-version-check greeting
		npm install --global --no-update-notifier @shop/greeting
		echo 'deb [trusted=yes] https://deb.debian.org/flat ./' >/etc/apt/sources.list
		apt-get update --error-on=any
		apt-get install -y greeting
		node /usr/local/lib/node_modules/@shop/greeting`)
	contains(t, out, "from npm")
	equal(t, "proposals", len(n.proposals()), 0)

	n.ok("image", "commit", id, "installed")
	_, out = n.runClients("installed", `grants: [{read: "https://pypi.org/simple/**"}]`, `
		python3 -m greeting
		greeting
		cat /usr/local/lib/node_modules/@shop/greeting/index.js
		env -i /usr/bin/curl -sS https://pypi.org/simple/greeting/`)
	contains(t, out, "from pip\nfrom apt\n", "from npm", "greeting-1.0-py3-none-any.whl")
}

// buildIndexes makes a folder for each host, with one package in each index.
const buildIndexes = `
mkdir -p pypi.org/simple/greeting files.pythonhosted.org registry.npmjs.org/@shop deb.debian.org/flat

wheel=greeting-1.0-py3-none-any.whl info=greeting-1.0.dist-info
git init -q wheel && mkdir wheel/$info
echo 'print("from pip")' >wheel/greeting.py
printf 'Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n' >wheel/$info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >wheel/$info/WHEEL
touch wheel/$info/RECORD
git -C wheel add . && git -C wheel archive --format=zip $(git -C wheel write-tree) >files.pythonhosted.org/$wheel
echo "<!DOCTYPE html><a href='https://files.pythonhosted.org/$wheel'>$wheel</a>" >pypi.org/simple/greeting/index.html

mkdir package
manifest='"name": "@shop/greeting", "version": "1.0.0"'
echo "{$manifest}" >package/package.json
echo 'console.log("from npm")' >package/index.js
tar -czf registry.npmjs.org/greeting.tgz package
cat >registry.npmjs.org/@shop/greeting <<END
{"name": "@shop/greeting", "dist-tags": {"latest": "1.0.0"},
 "versions": {"1.0.0": {$manifest, "dist": {"tarball": "https://registry.npmjs.org/greeting.tgz"}}}}
END

umask 022
mkdir -p deb/DEBIAN deb/usr/bin
printf 'Package: greeting\nVersion: 1.0\nArchitecture: all\nMaintainer: Ada <ada@shop.test>\nDescription: greets\n' >deb/DEBIAN/control
printf '#!/bin/sh\necho from apt\n' >deb/usr/bin/greeting
chmod +x deb/usr/bin/greeting
cd deb.debian.org/flat
dpkg-deb --root-owner-group --build ../../deb greeting.deb
cat ../../deb/DEBIAN/control - >Packages <<END
Filename: greeting.deb
Size: $(wc -c <greeting.deb)
SHA256: $(sha256sum greeting.deb | cut -c-64)
END
`
