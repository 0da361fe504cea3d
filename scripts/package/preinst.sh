#!/bin/sh
# Parks the node's tasks, keeps the images that their checkpoints need, and warns of those that will not load.
set -e
new_format='@FORMAT@' new_images='@IMAGES@'
export HUTCH_HOME=/var/lib/hutch

case $1 in install | upgrade) ;; *) exit 0 ;; esac
[ -f "$HUTCH_HOME/hutch.db" ] || exit 0

asked=yes
tasks=$(timeout 60 /usr/bin/hutch ps --json 2>/dev/null) || asked=no
if [ "$1" = upgrade ] && [ -d /run/systemd/system ]; then
	deb-systemd-invoke stop hutch.service >/dev/null || true
fi

# The folder is the service's, so root must not write through the links in it.
as_hutch() { setpriv --reuid hutch --regid hutch --clear-groups "$@"; }

# keep_image TEMPLATE IMAGE gives a template its own copy, which goes when the node prunes it.
keep_image() {
	for kept in "$HUTCH_HOME"/templates/*/"${2##*/}"; do
		[ ! -f "$kept" ] || as_hutch ln -f "$kept" "$1/${2##*/}" 2>/dev/null || true
	done
	if [ ! -f "$1/${2##*/}" ]; then
		as_hutch cp "$2" "$1/copy" && as_hutch sync "$1/copy" && as_hutch mv "$1/copy" "$1/${2##*/}" || return 1
	fi
	as_hutch ln -sf "${2##*/}" "$1/image"
}

# is_dropped IMAGE is true of a built-in image that the new version does not bring.
is_dropped() {
	case $1 in /usr/lib/hutch/*) ;; *) return 1 ;; esac
	case " $new_images " in *" ${1##*/} "*) return 1 ;; esac
}

for files in "$HUTCH_HOME"/incus/boot*; do
	if image=$(readlink "$files/image") && is_dropped "$image" && ! keep_image "$files" "$image" 2>/dev/null; then
		as_hutch rm -f "$files/copy"
		echo "hutch: warning: there is no room to keep ${image##*/}, so tasks that are parked on it in Incus start again" >&2
	fi
done

lost=
for template in "$HUTCH_HOME"/templates/*; do
	[ -f "$template/template.json" ] || continue
	image=$(readlink "$template/image") || image=
	if grep -q "\"format\":${new_format}[,}]" "$template/template.json"; then
		is_dropped "$image" || continue
		! keep_image "$template" "$image" 2>/dev/null || continue
		as_hutch rm -f "$template/copy"
	fi
	lost="$lost $(grep -o 'sha256:[0-9a-f]*' "$template/template.json" || true)"
done
[ -n "$lost" ] || exit 0

if [ $asked = yes ]; then
	spoiled=
	for id in $(printf '%s\n' "$tasks" | awk -F '"' -v lost="$lost" '/^    "id":/ { id = $4 } /^    "image_digest":/ && index(lost, $4) { print id }'); do
		[ -z "$(ls "$HUTCH_HOME/tasks/$id/checkpoints" 2>/dev/null)" ] || spoiled="$spoiled $id"
	done
	[ -n "$spoiled" ] || exit 0
	echo "hutch: warning: this version cannot load the checkpoints of these parked tasks:$spoiled" >&2
else
	echo "hutch: warning: this version cannot load some checkpoints, and the node is not running to say whose" >&2
fi
echo "hutch: such a task runs again from its first step; it repeats no write that was sent (see docs/guides/install.md)" >&2
