#!/usr/bin/env bash
# Puts the programs that make bench compares hutch with in .cache/bench/bin.
set -euo pipefail
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

peers=$cache/bench

if [ ! -x "$peers/bin/mitmdump" ]; then
	command -v micromamba >/dev/null || die "micromamba is missing, and mitmproxy comes from conda-forge (install micromamba, put it on PATH and run this again)"
	say "Installing mitmproxy from conda-forge in $peers"
	rm -rf "$peers"
	mkdir -p "$peers/bin"
	micromamba create --yes --quiet --root-prefix "$cache/mamba" --prefix "$peers/mitmproxy" --override-channels -c conda-forge mitmproxy
	ln -s ../mitmproxy/bin/mitmdump "$peers/bin"
fi

"$top/scripts/packages.sh" postgresql
if [ ! -x "$peers/bin/pgbouncer" ]; then
	say "Unpacking PgBouncer in $peers"
	"$top/scripts/packages.sh" need "/usr/share/doc/libevent-2.1-7:libevent-2.1-7" "/usr/share/doc/libc-ares2:libc-ares2"
	refresh_lists "$host_arch"
	unpack "$host_arch" "$peers" pgbouncer
	ln -sf ../usr/sbin/pgbouncer "$peers/bin"
fi

# Only unpacked: Debian's install script would start nginx on every interface.
if [ ! -x "$peers/bin/runsc" ]; then
	say "Unpacking nginx and runsc in $peers"
	refresh_lists "$host_arch"
	unpack "$host_arch" "$peers" nginx runsc
	ln -sf ../usr/sbin/nginx ../usr/bin/runsc "$peers/bin"
fi
