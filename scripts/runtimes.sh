#!/usr/bin/env bash
# Makes root folders in .cache/runtimes, for the tests that browsers and language runtimes reach a granted host with no setting.
set -euo pipefail
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

from_debian=(chromium chromium-headless-shell firefox-esr fonts-dejavu-core default-jre-headless ruby php-cli php-curl wget python3 nodejs node-ipaddr.js)
from_conda=(deno=2.8 uv=0.12 micromamba=2.9 openjdk=21 nss certifi python=3.13)
# The usual build of Bun needs AVX2, which an emulated VM lacks.
bun=@oven/bun-linux-x64-baseline
[ "$host_arch" = amd64 ] || bun=@oven/bun-linux-aarch64
roots=$cache/runtimes
wanted="${from_debian[*]} ${from_conda[*]} $bun"

[ -f "$roots/installed" ] && [ "$(cat "$roots/installed")" = "$wanted" ] && exit
command -v micromamba >/dev/null || die "micromamba is missing, and Deno, uv and a recent Java come from conda-forge (install it and put it on PATH)"
rm -rf "$roots"
"$top/scripts/rootfs.sh" "$host_arch" "$roots/openssl" openssl
"$top/scripts/rootfs.sh" "$host_arch" "$roots/runtimes" "${from_debian[@]}"
say "Installing ${from_conda[*]} from conda-forge"
micromamba create --yes --quiet --root-prefix "$cache/mamba" --prefix "$roots/runtimes/opt/conda" --override-channels -c conda-forge "${from_conda[@]}"
npm_env "$roots/bun" "$bun@1.3.11"
install "$roots/bun/node_modules/$bun/bin/bun" "$roots/runtimes/usr/local/bin"
echo "$wanted" >"$roots/installed"
