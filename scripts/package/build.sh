#!/usr/bin/env bash
# Packs what make has built for one architecture: build.sh deb|tar ARCH FILE IMAGE...
# In FILE, % stands for the version, which is $VERSION or else comes from git.
set -euo pipefail
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../lib.sh"
cd "$top"

kind=$1 arch=$2 images=("${@:4}") here=scripts/package
umask 022

# git_version is a tag v1.2.3 as 1.2.3, and sorts later commits after it.
git_version() {
	local tag
	tag=$(git describe --tags --abbrev=0 --match 'v[0-9]*' 2>/dev/null) || tag=v0.0.0
	printf %s "${tag#v}" | tr - '~'
	git describe --tags --exact-match --match "$tag" >/dev/null 2>&1 ||
		TZ=UTC git log -1 --date=format-local:%Y%m%d%H%M%S --format=+git%cd.%h 2>/dev/null || true
}
version=${VERSION:-$(git_version)}
version=${version#v}
[[ $version =~ ^[0-9][A-Za-z0-9.+~-]*$ ]] || die "$version is not a version (write VERSION=1.2.3)"
out=${3//%/$version}
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
export SOURCE_DATE_EPOCH

work=$(mktemp -d "$cache/package.XXXXXX")
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"

# stage PREFIX lays out what both kinds hold.
stage() {
	local lib=lib/hutch/$arch name file
	install -D "bin/$arch/hutch" "$1/bin/hutch"
	mkdir -p "$1/$lib/images" "$1"/share/{doc/hutch,man/man1,bash-completion/completions,zsh/vendor-completions,fish/vendor_completions.d}
	find "$lib" -mindepth 1 -maxdepth 1 ! -name images -exec cp -RL -t "$1/$lib" {} +
	echo "$version" >"$1/$lib/version"
	[ ! -e "$lib/kernel-small" ] || rm -rf "$1/$lib"/{kernel,modules}
	for name in "${images[@]}"; do
		file=$(sed -E 's/.*"digest":"sha256:([0-9a-f]+)".*/\1.erofs/' "$lib/images/$name.json")
		cp "$lib/images/$name.json" "$lib/images/$file" "$1/$lib/images"
	done
	cp -R README.md docs examples "$1/share/doc/hutch"
	cp LICENSE "$1/share/doc/hutch"
	cp $here/copyright "$1/share/doc/hutch"
	"bin/$host_arch/hutch" manual | gzip -9n >"$1/share/man/man1/hutch.1.gz"
	"bin/$host_arch/hutch" completion bash >"$1/share/bash-completion/completions/hutch"
	"bin/$host_arch/hutch" completion zsh >"$1/share/zsh/vendor-completions/_hutch"
	"bin/$host_arch/hutch" completion fish >"$1/share/fish/vendor_completions.d/hutch.fish"
	chmod -R u=rwX,go=rX "$1"
}

pack_deb() {
	local qemu=qemu-system-arm format script image_files
	[ "$arch" = arm64 ] || qemu='qemu-system-x86'
	stage "$work/usr"
	install -D -m 644 -t "$work/usr/lib/systemd/system" $here/hutch.service
	install -D -m 644 -t "$work/usr/share/hutch" $here/hutch.yaml $here/sensors.conf
	install -D -m 644 $here/sysusers.conf "$work/usr/lib/sysusers.d/hutch.conf"

	format=$(sed -n 's/^const templateFormat = //p' vm/qemu/template.go)
	[ -n "$format" ] || die "vm/qemu/template.go no longer declares templateFormat"
	image_files=$(find "$work/usr/lib/hutch" -name '*.erofs' -printf '%f ')
	mkdir "$work/DEBIAN"
	sed "s/@VERSION@/$version/; s/@ARCH@/$arch/; s/@QEMU@/$qemu/; s/@SIZE@/$(du -sk "$work/usr" | cut -f1)/" $here/control >"$work/DEBIAN/control"
	for script in preinst postinst prerm postrm; do
		sed "s/@VERSION@/$version/; s/@FORMAT@/$format/; s/@IMAGES@/${image_files% }/" $here/$script.sh >"$work/DEBIAN/$script"
		chmod 755 "$work/DEBIAN/$script"
	done
	(cd "$work" && find usr -type f -print0 | sort -z | xargs -0 md5sum) >"$work/DEBIAN/md5sums"
	# A Pi unpacks zstd several times faster than xz.
	dpkg-deb --root-owner-group -Zzstd -z"${ZSTD_LEVEL:-15}" --build "$work" "$out" >/dev/null
}

pack_tar() {
	local name=hutch-$version-linux-$arch
	stage "$work/$name"
	tar -c -C "$work" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" "$name" | gzip -n >"$out"
}

say "Packing $out"
mkdir -p "$(dirname "$out")"
"pack_$kind"
