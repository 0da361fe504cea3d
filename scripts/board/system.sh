#!/usr/bin/env bash
# Makes the emulated board's kernel, initramfs and disk from a release of Debian: system.sh SUITE[-incus] DIR
# The packages are unpacked here, and none of their scripts runs: emulating those would take minutes.
set -euo pipefail
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../lib.sh"

suite=${1%-incus} extra=() out=$2 here=$top/scripts/board
[ "$suite" = "$1" ] || extra=(incus incus-agent qemu-efi-aarch64 apparmor kmod passwd)
umask 022
use_debian "$suite"
refresh_lists arm64
work=$(mktemp -d "$cache/board.XXXXXX")
trap 'rm -rf "$work"' EXIT
root=$work/root
mkdir -p "$out" "$work"/{linux,initramfs/{dev,modules,root}} "$root"/usr/{bin,sbin,lib} "$root"/{media/host,var/lib/dpkg/{info,updates}}
for dir in bin sbin lib; do
	ln -s "usr/$dir" "$root/$dir"
done

mapfile -t packages < <(with_dependencies arm64 \
	base-files base-passwd bash coreutils dash diffutils dpkg findutils grep init-system-helpers libc-bin mawk perl-base sed tar util-linux \
	ca-certificates e2fsprogs libstdc++6 qemu-system-arm systemd tzdata "${extra[@]}")
[ ${#packages[@]} -gt 0 ] || die "apt cannot resolve the board's packages in $suite"
say "Fetching ${#packages[@]} packages of Debian $suite for the board"
unpack arm64 "$root" "${packages[@]}"

# dpkg is told what is there, so that it checks hutch's dependencies for real.
private_apt arm64 apt-cache show --no-all-versions "${packages[@]}" |
	sed -nE 's/^Package: .*/&\nStatus: install ok installed/p; /^(Version|Architecture|Provides|Maintainer|Description):|^$/p' >"$root/var/lib/dpkg/status"
for package in "${packages[@]}"; do
	: >"$root/var/lib/dpkg/info/$package.list"
done

cp "$root/usr/share/base-passwd/passwd.master" "$root/etc/passwd"
cp "$root/usr/share/base-passwd/group.master" "$root/etc/group"
echo 'kvm:x:108:' >>"$root/etc/group"
echo 'pi:x:1000:100::/tmp:/bin/sh' >>"$root/etc/passwd"
echo board >"$root/etc/hostname"
echo '127.0.0.1 localhost board' >"$root/etc/hosts"
echo 0123456789abcdef0123456789abcdef >"$root/etc/machine-id"
ln -s mawk "$root/usr/bin/awk"
install -D -m 644 -t "$root/etc/systemd/system" "$here/testboard.service"
for unit in ldconfig systemd-{journal-catalog-update,journal-flush,random-seed,update-utmp,modules-load,binfmt,pstore,firstboot} modprobe@; do
	ln -s /dev/null "$root/etc/systemd/system/$unit.service"
done
rm -rf "$root"/usr/lib/systemd/system-generators

kernel=$(private_apt arm64 apt-cache depends linux-image-cloud-arm64 | awk '$1 == "Depends:" && $2 ~ /^linux-image-[0-9]/ { print $2 }')
say "Fetching the board's kernel: $kernel"
mapfile -t parts < <(private_apt arm64 apt-cache depends "$kernel" | awk '$1 ~ /Depends:$/ && $2 ~ /^linux-(modules|binary|base)-[0-9]/ { print $2 }')
unpack arm64 "$work/linux" "$kernel" "${parts[@]}" busybox-static
cp "$(find "$work/linux" -type f -path '*bin/busybox' -print -quit)" "$work/initramfs"
cp "$here/init.sh" "$work/initramfs/init"
find "$work/linux" -regextype egrep -regex '.*/(virtio(_ring|_mmio|_blk|_console)?|crc32c_generic|libcrc32c|crc16|mbcache|jbd2|ext4)\.ko(\.xz)?' -exec cp -t "$work/initramfs/modules" {} +
find "$work/initramfs/modules" -name '*.xz' -exec xz -d {} +
(cd "$work/initramfs" && find . | cpio --quiet -o -H newc -R 0:0) >"$out/initramfs"
cp "$(find "$work/linux" -type f -name 'vmlinuz*' -print -quit)" "$out/kernel"

if [ ${#extra[@]} -gt 0 ]; then
	# Where modprobe does not look, so that Incus can be tried without them first.
	mkdir -p "$root/opt/vsock"
	find "$work/linux" -regextype egrep -regex '.*/(vhost(_iotlb|_vsock)?|vsock|vmw_vsock_virtio_transport_common)\.ko(\.xz)?' -exec cp -t "$root/opt/vsock" {} +
	echo 'incus-admin:x:109:' >>"$root/etc/group"
fi

# A journal and checksums would only cost time: what a run writes is thrown away.
PATH=$PATH:/usr/sbin:/sbin fakeroot mkfs.ext4 -q -O ^has_journal,^metadata_csum -d "$root" "$work/disk" 4G >/dev/null
mv "$work/disk" "$out/disk"
