#!/usr/bin/env bash
# Fetches what the tests of docs/guides/agents.md need, into .cache/agents/coding: the npm packages
# that the examples install, for a registry on loopback, and a root that stands in for the image node:22.
set -euo pipefail
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

dir=$cache/agents/coding
claude=$(grep -o '@anthropic-ai/claude-code@[0-9.]*' "$top/examples/claude-code/image.yaml")
codex=$(grep -o '@openai/codex@[0-9.]*' "$top/examples/codex/image.yaml")
platform=linux-${host_arch/amd64/x64}
packages=("$claude" "${claude/code@/code-$platform@}" "$codex" "$codex-$platform")

[ -f "$dir/installed" ] && [ "$(cat "$dir/installed")" = "${packages[*]}" ] && exit
"$top/scripts/packages.sh" need npm:npm
rm -rf "$dir"
mkdir -p "$dir/packages"
say "Fetching ${packages[*]} from npm"
for package in "${packages[@]}"; do
	file=$(npm pack --silent --pack-destination "$dir/packages" "$package")
	tar -xzOf "$dir/packages/$file" package/package.json >"$dir/packages/${file%.tgz}.json"
done
"$top/scripts/rootfs.sh" "$host_arch" "$dir/root" bash git nodejs npm
echo "${packages[*]}" >"$dir/installed"
