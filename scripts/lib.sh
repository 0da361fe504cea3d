# shellcheck shell=bash
# Helpers shared by the set-up scripts. Source it; do not run it.

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=$top/.cache

say() { printf '==> %s\n' "$*" >&2; }

die() {
	printf 'error: %s\n' "$*" >&2
	exit 1
}

command -v apt-get >/dev/null ||
	die "set-up needs apt (Debian, Ubuntu or Raspberry Pi OS); elsewhere, copy lib/hutch from such a machine"

# shellcheck disable=SC2034 # for the scripts that source this
host_arch=$(dpkg --print-architecture)

apt_cache=$cache/apt
apt_sources=()

# use_debian SUITE makes the functions below take their packages from one release
# of Debian, at $DEBIAN_MIRROR or else the mirror in the host's sources.
use_debian() {
	local mirror=${DEBIAN_MIRROR:-} keys=/usr/share/keyrings/debian-archive-keyring.gpg
	if [ -z "$mirror" ]; then
		refresh_lists "$host_arch"
		# shellcheck disable=SC2016 # apt expands it
		mirror=$(private_apt "$host_arch" apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
	fi
	[ -n "$mirror" ] || die "the apt sources name no Debian mirror (set DEBIAN_MIRROR)"
	"$top/scripts/packages.sh" need "$keys:debian-archive-keyring"
	apt_cache=$cache/apt-$1
	mkdir -p "$apt_cache"
	echo "deb [signed-by=$keys] $mirror $1 main" >"$apt_cache/sources.list"
	apt_sources=(-o "Dir::Etc::SourceList=$apt_cache/sources.list" -o Dir::Etc::SourceParts=-)
}

# private_apt ARCH TOOL ARG... runs an apt tool on the host's sources with lists
# of its own and nothing installed, so it needs no root and serves any architecture.
private_apt() {
	local arch=$1 tool=$2 dir=$apt_cache/$1
	shift 2
	"$tool" "${apt_sources[@]}" -o "APT::Architecture=$arch" -o "APT::Architectures=$arch" \
		-o "Dir::State=$dir" -o "Dir::State::status=$dir/status" -o "Dir::Cache=$dir" \
		-o "Dir::Cache::pkgcache=pkgcache.bin" -o "APT::Sandbox::User=$(id -un)" \
		-o APT::Install-Recommends=false -o Acquire::Languages=none -o Acquire::Retries=3 \
		-o Debug::NoLocking=true "$@"
}

# refresh_lists ARCH fetches package lists that are missing or older than a day.
refresh_lists() {
	local dir=$apt_cache/$1
	mkdir -p "$dir/lists/partial" "$dir/archives/partial"
	touch "$dir/status"
	if [ -z "$(find "$dir/refreshed" -mtime -1 2>/dev/null)" ]; then
		say "Fetching package lists for $1"
		# The host's own hooks expect root and its own lists.
		printf '#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n' >"$dir/no-hooks.conf"
		private_apt "$1" apt-get -c "$dir/no-hooks.conf" -qq --error-on=any update
		touch "$dir/refreshed"
	fi
}

# with_dependencies ARCH PACKAGE... prints the packages that an install would bring.
with_dependencies() {
	local arch=$1
	shift
	private_apt "$arch" apt-get -s install "$@" | awk '$1 == "Inst" { print $2 }'
}

# unpack ARCH DIR PACKAGE... puts the packages' files in DIR without running their scripts.
unpack() {
	local arch=$1 dir=$2 debs=$apt_cache/$1/archives deb
	shift 2
	(
		cd "$(mktemp -d "$debs/get.XXXXXX")" || exit 1
		trap 'rm -rf "$PWD"' EXIT
		private_apt "$arch" apt-get -qq download "$@"
		for deb in *.deb; do
			dpkg-deb --fsys-tarfile "$deb" |
				tar -x -p --no-same-owner --keep-directory-symlink -C "$dir" \
					--exclude=./usr/share/{doc,man,info,locale,lintian,bash-completion}
		done
	)
}

# npm_env DIR PACKAGE... installs packages from npm without running their scripts, unless the folder has just those.
npm_env() {
	local dir=$1
	shift
	[ -f "$dir/installed" ] && [ "$(cat "$dir/installed")" = "$*" ] && return
	"$top/scripts/packages.sh" need npm:npm
	say "Installing $* from npm"
	rm -rf "$dir"
	npm install --silent --no-audit --no-fund --no-package-lock --ignore-scripts --prefix "$dir" "$@"
	echo "$*" >"$dir/installed"
}

# python_env DIR PACKAGE... makes a virtual environment with packages from PyPI, unless it has just those.
python_env() {
	local dir=$1
	shift
	[ -f "$dir/installed" ] && [ "$(cat "$dir/installed")" = "$*" ] && return
	python3 -c 'import ensurepip' 2>/dev/null || "$top/scripts/packages.sh" need /usr/share/doc/python3-venv:python3-venv
	say "Installing $* from PyPI"
	python3 -m venv --clear "$dir"
	"$dir/bin/pip" install --quiet --disable-pip-version-check "$@"
	echo "$*" >"$dir/installed"
}
