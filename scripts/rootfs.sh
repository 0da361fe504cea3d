#!/usr/bin/env bash
# Makes a small root folder from the host's apt sources, without root: rootfs.sh ARCH DIR PACKAGE...
set -euo pipefail
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

arch=$1 root=$(realpath -m "$2")
shift 2
umask 022
refresh_lists "$arch"

mkdir -p "$root"/{etc/ssl/certs,root,tmp,var/tmp,usr/local/bin}
chmod 755 "$root"
chmod 1777 "$root/tmp" "$root/var/tmp"
for dir in bin sbin lib lib64; do
	mkdir -p "$root/usr/$dir"
	ln -sfn "usr/$dir" "$root/$dir"
done

# Only install scripts and a few rare git commands use these, and they would double the image.
unwanted='^(perl|libperl|liberror-perl|debconf|dpkg|git-man|tar$|install-info)'
mapfile -t packages < <(with_dependencies "$arch" busybox ca-certificates "$@" | grep -Ev "$unwanted")
[ ${#packages[@]} -gt 0 ] || die "apt cannot resolve: $*"
say "Fetching ${#packages[@]} packages for $arch: busybox $*"
unpack "$arch" "$root" "${packages[@]}" "$@"

# The applets are the same on every architecture, and only the host's busybox can list them.
lister=$root
if [ "$arch" != "$host_arch" ]; then
	lister=$(mktemp -d "$cache/busybox.XXXXXX")
	trap 'rm -rf "$lister"' EXIT
	refresh_lists "$host_arch"
	unpack "$host_arch" "$lister" busybox
fi
for applet in $("$(find "$lister/" -type f -path '*bin/busybox' -print -quit)" --list); do
	[ -e "$root/usr/bin/$applet" ] || ln -sf busybox "$root/usr/bin/$applet"
done

# What the packages' install scripts would have done.
awk 1 "$root"/usr/share/ca-certificates/mozilla/*.crt >"$root/etc/ssl/certs/ca-certificates.crt"
printf 'root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/tmp:/bin/false\n' >"$root/etc/passwd"
printf 'root:x:0:\nnogroup:x:65534:\n' >"$root/etc/group"
printf '[user]\n\tname = hutch task\n\temail = task@hutch.invalid\n' >"$root/etc/gitconfig"

# Debian's psql is a wrapper in Perl.
for program in "$root"/usr/lib/postgresql/*/bin/*; do
	[ ! -x "$program" ] || ln -sf "${program#"$root"}" "$root/usr/local/bin"
done

if [ -x "$root/usr/bin/python3" ]; then
	ln -sf python3 "$root/usr/bin/python"
	# This mark keeps pip from a system that apt manages. A task's changes go to an overlay, so there is nothing to protect.
	rm -f "$root"/usr/lib/python3*/EXTERNALLY-MANAGED
	# Without bytecode, each task would compile the library again, into its own memory.
	if [ "$arch" = "$host_arch" ]; then
		say "Compiling Python's library"
		libraries=("$root"/usr/lib/*-linux-gnu)
		env -i PYTHONHOME="$root/usr" LD_LIBRARY_PATH="${libraries[0]}" "$root/usr/bin/python3" -B -m compileall \
			-qq -j0 --invalidation-mode unchecked-hash -s "$root" -p / "$root"/usr/lib/python3* || true
	fi
fi
