#!/usr/bin/env bash
# Installs from npm, under .cache/agents, the clients that tests run: npm.sh mcp|browser
set -euo pipefail
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

case ${1:-} in
mcp) package=@modelcontextprotocol/sdk@1.32.3 ;;
browser) package=puppeteer-core@24.43.1 ;; # the last that runs on Debian 12's Node 18; it brings no browser
*) die "usage: npm.sh mcp|browser" ;;
esac

npm_env "$cache/agents/$1" "$package"
