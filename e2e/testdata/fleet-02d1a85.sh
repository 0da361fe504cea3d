#!/usr/bin/env bash
# Usage: fleet-02d1a85.sh HUTCH OUT.tar.gz
# Records how fleet-02d1a85.tar.gz was made. HUTCH is bin/hutch of a build of commit 02d1a85.
# The keys in the fixture were made for it, and guard nothing.
set -euo pipefail
hutch=$(realpath "$1")
out=$(realpath "$2")
top=$(mktemp -d)
trap 'jobs -p | xargs -r kill; wait; rm -rf "$top"' EXIT
cd "$top"
mkdir -m 700 admin ada node seen

as() { env -i PATH="$PATH" HOME="$top" HUTCH_HOME="$top/$1" "$hutch" "${@:2}"; }
serve() { exec env -i PATH="$PATH" HOME="$top" HUTCH_HOME="$top/$1" "$hutch" "${@:2}"; }
holds() { as "${@:2}" --json | jq -e "$1"; }
free_port() { python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'; }

# await repeats a command until it succeeds, for two minutes at most.
await() {
	local deadline=$((SECONDS + 120))
	while ((SECONDS < deadline)); do
		"$@" >/dev/null 2>&1 && return
		sleep 0.2
	done
	echo "gave up waiting for: $*" >&2
	return 1
}

# pair opens a pairing link as a browser does, and keeps the two secrets that the browser gets.
pair() {
	local link proof
	link=$(as "$1" console | grep -o 'http://[^ ]*token=[A-Z0-9]*')
	proof=$(curl -fsS --noproxy '*' -c cookies -A 'Firefox Linux' --json "{\"token\": \"${link#*token=}\"}" "${link%%#*}api/pair" | jq -r .proof)
	jq -n --arg cookie "$(awk '/hutch-/ {print $7}' cookies)" --arg proof "$proof" '{$cookie, $proof}' >"seen/$1-browser.json"
}

broker_port=$(free_port) hub_port=$(free_port)
echo "mqtt://127.0.0.1:$broker_port" >seen/broker-url
printf 'listener %s 127.0.0.1\nallow_anonymous true\n' "$broker_port" >mosquitto.conf
PATH=$PATH:/usr/sbin mosquitto -c mosquitto.conf &

as admin hub init --broker "$(cat seen/broker-url)"
serve admin hub serve --listen "127.0.0.1:$hub_port" &
hub=$!
cat >node/hutch.yaml <<YAML
name: pi-1
vm: {accel: tcg}
labels: {site: athens}
approvals: {expire: 36500d}
policy: [{write: "https://shop.test/orders"}]
YAML
serve node serve &
node=$!
await test -S admin/hub/hutch.sock -a -S node/hutch.sock
as node join "$(as admin hub invite pi-1)" --wait 100s

admin_key=$(as admin fleet keys ls --json | jq -r '.[0].key')
ada_key=$(as ada fleet keys new ada --admin="$admin_key" --hub "http://127.0.0.1:$hub_port")
as admin fleet keys add --role dispatch,approve -- ada "$ada_key"
as ada fleet run --name old --no-checkpoints --write https://shop.test/orders -- \
	sh -ec 'echo logged; echo kept >/out/file; curl -sS -o /dev/null -H "Prefer: respond-async" -d "old body" https://shop.test/orders'
await holds '.[0].state == "pending"' admin fleet proposals
pair admin
pair node

# The node stops between two runs, so that no checkpoint or template has to be kept.
# shellcheck disable=SC2016 # the task expands it
as ada fleet run --name tick --every 10s --state 1MiB -- sh -ec 'echo $HUTCH_TASK >>/state/runs; cat /state/runs'
await holds '.[0] | .runs == 2 and .last_state == "succeeded"' node schedule ls
await holds 'map(.state) == ["succeeded", "succeeded", "succeeded"]' admin fleet ps --all
await holds '.fleet.backlog == 0' node status
as node ps --all --json >seen/node-tasks.json
as node logs tick >seen/state
kill "$node"
wait "$node"

await holds '.[0].state == "offline"' admin fleet nodes
as admin fleet nodes --json >seen/nodes.json
as admin fleet keys ls --json >seen/keys.json
as admin fleet ps --all --json >seen/tasks.json
as admin fleet proposals --all --json >seen/proposals.json
as admin fleet commands --all --json >seen/commands.json
as admin fleet audit export pi-1 >seen/audit.jsonl
kill "$hub"
wait "$hub"

rm -rf node/templates node/hutch.yaml
tar --owner=0 --group=0 --numeric-owner --sort=name -czf "$out" admin ada node seen
