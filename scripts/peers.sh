#!/usr/bin/env bash
# Installs what the tests tagged "peers" run: programs for the host in
# .cache/peers/bin, and root folders for their VMs in .cache/peers/roots.
set -euo pipefail
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

kubernetes=(kubernetes-server=1.34 kubernetes-client=1.34 etcd kubernetes-helm=4.2)
older_helm='kubernetes-helm=3.19'
clients=(python3 python3-requests python3-pip nodejs npm openssl apt dpkg tar diffutils libc-bin curl)
servers=(minio-server prometheus)
incident=(curl jq postgresql-client python3)
from_pypi=(boto3==1.45.11 awscli==1.46.3 'psycopg[binary]==3.3.11')
sdk=openai@5.23.2 # Debian 12 has Node 18
peers=$cache/peers

# once JOB ARG... runs a job unless it has already finished with these arguments.
once() {
	local stamp=$peers/$1.done
	[ -f "$stamp" ] && [ "$(cat "$stamp")" = "$*" ] && return
	rm -f "$stamp"
	"$@"
	echo "$*" >"$stamp"
}

install_kubernetes() {
	command -v micromamba >/dev/null ||
		die "micromamba is missing, and kube-apiserver, kubectl, etcd and helm come from conda-forge (install micromamba, put it on PATH and run this again)"
	say "Installing $* from conda-forge in $peers"
	rm -rf "$peers"
	mkdir -p "$cache"
	micromamba create --yes --quiet --root-prefix "$cache/mamba" --prefix "$peers" --override-channels -c conda-forge "$@"
	micromamba create --yes --quiet --root-prefix "$cache/mamba" --prefix "$peers/helm3" --override-channels -c conda-forge "$older_helm"
	ln -s ../helm3/bin/helm "$peers/bin/helm3"
	for program in etcd kube-apiserver kubectl helm helm3; do
		[ -x "$peers/bin/$program" ] || die "conda-forge's packages for $host_arch brought no $program"
	done
}

make_kubectl_root() {
	local root=$peers/roots/kubectl
	rm -rf "$root"
	"$top/scripts/rootfs.sh" "$host_arch" "$root" "$@"
	cp "$peers/bin/"{kubectl,helm,helm3} "$root/usr/local/bin"
}

# make_clients_root NPM_PACKAGE PACKAGE...
make_clients_root() {
	local root=$peers/roots/clients
	rm -rf "$root"
	"$top/scripts/rootfs.sh" "$host_arch" "$root" "${@:2}"
	mkdir -p "$root/var/lib/dpkg"
	touch "$root/var/lib/dpkg/status"
	say "Installing $1 from npm"
	npm install --silent --no-audit --no-fund --no-package-lock --ignore-scripts --prefix "$root/opt/sdk" "$1"
}

install_servers() {
	say "Installing $* from conda-forge"
	rm -rf "$peers/servers"
	micromamba create --yes --quiet --root-prefix "$cache/mamba" --prefix "$peers/servers" --override-channels -c conda-forge "$@"
	ln -sf ../servers/bin/{minio,prometheus} "$peers/bin"
}

# make_incident_root PYTHON_PACKAGES PACKAGE...
make_incident_root() {
	local root=$peers/roots/incident wanted
	read -ra wanted <<<"$1"
	rm -rf "$root"
	"$top/scripts/rootfs.sh" "$host_arch" "$root" "${@:2}"
	say "Installing $1 from PyPI"
	python3 -m pip install --quiet --target "$root/opt/python" "${wanted[@]}"
}

"$top/scripts/packages.sh" peers
once install_kubernetes "${kubernetes[@]}"
once install_servers "${servers[@]}"
once make_incident_root "${from_pypi[*]}" "${incident[@]}"
once make_kubectl_root jq
once make_clients_root "$sdk" "${clients[@]}"
ln -sf ../../registry/usr/bin/docker-registry "$peers/bin"
"$top/scripts/packages.sh" need nginx:nginx-light
ln -sf "$(PATH=$PATH:/usr/sbin command -v nginx)" "$peers/bin"
