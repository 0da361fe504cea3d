#!/usr/bin/env bash
# Installs the host packages that a job lacks: packages.sh run|test|peers|postgresql|lint
# or those that bring some commands or files: packages.sh need COMMAND:PACKAGE...
set -euo pipefail
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

missing=()

# need COMMAND PACKAGE
need() {
	PATH=$PATH:/usr/sbin:/sbin command -v "$1" >/dev/null || missing+=("$2")
}

need_postgresql() {
	compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || missing+=(postgresql)
}

case ${1:-} in
run)
	case $host_arch in
	amd64) need qemu-system-x86_64 qemu-system-x86 ;;
	arm64) need qemu-system-aarch64 qemu-system-arm ;;
	*) die "hutch runs on amd64 and arm64, and this system is $host_arch (on a Pi, use the 64-bit OS)" ;;
	esac
	need mkfs.ext4 e2fsprogs
	need git git
	need xz xz-utils
	need zstd zstd
	;;
test)
	need qemu-system-x86_64 qemu-system-x86
	need qemu-system-aarch64 qemu-system-arm
	need fsck.erofs erofs-utils
	need openssl openssl
	need mosquitto mosquitto
	need mosquitto_pub mosquitto-clients
	need gcc gcc # for the race detector
	[ -e /usr/include/stdlib.h ] || missing+=(libc6-dev)
	compgen -G '/etc/alternatives/libblas.so.3-*' >/dev/null || missing+=(libblas3) # a library that the jail reaches through that folder
	;;
peers)
	need npm npm
	need djpeg libjpeg-turbo-progs
	need pip3 python3-pip
	need_postgresql
	# Unpacked into the cache: Debian's install script would start a registry on every interface.
	if [ ! -x "$cache/registry/usr/bin/docker-registry" ]; then
		say "Unpacking docker-registry in $cache/registry"
		refresh_lists "$host_arch"
		mkdir -p "$cache/registry"
		unpack "$host_arch" "$cache/registry" docker-registry
	fi
	;;
postgresql) need_postgresql ;;
lint) need shellcheck shellcheck ;;
need)
	for pair in "${@:2}"; do
		case $pair in
		/*) [ -e "${pair%%:*}" ] || missing+=("${pair#*:}") ;;
		*) need "${pair%%:*}" "${pair#*:}" ;;
		esac
	done
	;;
*) die "usage: packages.sh run|test|peers|postgresql|lint|need" ;;
esac

[ ${#missing[@]} -gt 0 ] || exit 0
sudo=()
if [ "$(id -u)" != 0 ]; then
	command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
	sudo=(sudo)
fi
say "Installing ${missing[*]}${sudo[*]:+ (with sudo)}"
"${sudo[@]}" apt-get -qq update
"${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 install -y --no-install-recommends "${missing[@]}" >/dev/null
