#!/usr/bin/env bash
# Installs from npm, under .cache/agents, the clients that tests run: npm.sh mcp|codex|browser
set -euo pipefail
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

case ${1:-} in
mcp) package=@modelcontextprotocol/sdk@1.32.3 ;;
codex) package=@openai/codex@0.177.3 ;;
browser) package=puppeteer-core@24.43.1 ;; # the last that runs on Debian 12's Node 18; it brings no browser
*) die "usage: npm.sh mcp|codex|browser" ;;
esac

dir=$cache/agents/$1
npm_env "$dir" "$package"
if [ "$1" = codex ] && [ ! -e "$dir/root/usr/local/bin/codex" ]; then
	"$top/scripts/rootfs.sh" "$host_arch" "$dir/root" curl git
	cp -l "$dir"/node_modules/@openai/codex-linux-*/vendor/*/bin/codex "$dir/root/usr/local/bin"
fi
