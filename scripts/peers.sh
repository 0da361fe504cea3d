#!/usr/bin/env bash
# Installs the real servers and clients that tests tagged "peers" run, in .cache/peers/bin.
set -euo pipefail
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

packages=(kubernetes-server=1.34 kubernetes-client=1.34 etcd)
peers=$cache/peers
stamp=$peers/installed

if [ -f "$stamp" ] && [ "$(cat "$stamp")" = "${packages[*]}" ]; then
	exit 0
fi

command -v micromamba >/dev/null ||
	die "micromamba is missing, and kube-apiserver, kubectl and etcd come from conda-forge (install micromamba, put it on PATH and run this again)"

say "Installing ${packages[*]} from conda-forge in $peers"
rm -rf "$peers"
mkdir -p "$cache"
micromamba create --yes --quiet --root-prefix "$cache/mamba" --prefix "$peers" \
	--override-channels -c conda-forge "${packages[@]}"
for program in etcd kube-apiserver kubectl; do
	[ -x "$peers/bin/$program" ] || die "conda-forge's packages for $host_arch brought no $program"
done
echo "${packages[*]}" >"$stamp"
