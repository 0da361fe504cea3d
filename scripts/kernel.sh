#!/usr/bin/env bash
# Takes the guest kernel and the few modules it needs from the distribution: kernel.sh ARCH DIR
set -euo pipefail
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

arch=$1 out=$2
refresh_lists "$arch"
work=$(mktemp -d "$cache/kernel.XXXXXX")
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/root" "$work/modules" "$out"

# Debian's name first, then Ubuntu's.
package=
for meta in "linux-image-cloud-$arch" linux-image-virtual; do
	package=$(private_apt "$arch" apt-cache depends "$meta" 2>/dev/null |
		awk '$1 == "Depends:" && $2 ~ /^linux-image-[0-9]/ { print $2; exit }') || true
	[ -z "$package" ] || break
done
[ -n "$package" ] || die "the apt sources have neither linux-image-cloud-$arch nor linux-image-virtual"

say "Fetching the guest kernel: $package"
mapfile -t parts < <(private_apt "$arch" apt-cache depends "$package" |
	awk '$1 ~ /Depends:$/ && $2 ~ /^linux-(modules|binary|base)-[0-9]/ { print $2 }')
unpack "$arch" "$work/root" "$package" "${parts[@]}"

find_module() { find "$work/root" -name "${1//[-_]/[-_]}.ko*" -print -quit; }
built_in() { find "$work/root" -name modules.builtin -exec cat {} + | grep "/${1//[-_]/[-_]}\.ko$" >/dev/null; }

count=0

# take NAME copies a module after those it depends on, numbered in loading order.
take() {
	local name=${1//-/_} file plain dependency
	if built_in "$name" || compgen -G "$work/modules/*-$name.ko" >/dev/null; then return; fi
	file=$(find_module "$name")
	if [ -z "$file" ]; then
		unpack "$arch" "$work/root" "${package/image/modules-extra}"
		file=$(find_module "$name")
	fi
	plain=$work/$name.ko
	case $file in
	*.ko) cp "$file" "$plain" ;;
	*.xz) xz -dc "$file" >"$plain" ;;
	*.zst) zstd -qdc "$file" >"$plain" ;;
	*) die "$package has no module $name" ;;
	esac
	for dependency in $(tr '\0' '\n' <"$plain" | LC_ALL=C sed -n 's/^depends=//p' | tr ',' ' '); do
		take "$dependency"
	done
	count=$((count + 1))
	mv "$plain" "$work/modules/$(printf %02d "$count")-$name.ko"
}

# EROFS and ext4 ask for crc32c at run time, which "depends" does not show.
[ -z "$(find_module crc32c_generic)" ] || take crc32c_generic
for module in virtio_mmio virtio_console virtio_blk loop erofs overlay ext4; do
	take "$module"
done

rm -rf "$out/modules"
mv "$work/modules" "$out/modules"
install -m 644 "$(find "$work/root" -type f -name 'vmlinuz*' -print -quit)" "$out/kernel"
