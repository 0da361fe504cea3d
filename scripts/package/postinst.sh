#!/bin/sh
set -e
case $1 in configure | abort-upgrade | abort-remove) ;; *) exit 0 ;; esac

systemd-sysusers /usr/lib/sysusers.d/hutch.conf
install -d -o hutch -g hutch -m 711 /var/lib/hutch
# Not a conffile: the node edits it, so every upgrade would stop to ask.
if [ "$1 ${2:-}" = "configure " ] || [ ! -d /etc/hutch ]; then
	install -d -m 750 /etc/hutch
	[ -e /etc/hutch/hutch.yaml ] || install -m 640 /usr/share/hutch/hutch.yaml /etc/hutch
	chown -hR hutch:hutch /etc/hutch
fi

# Only the names are read: the service can write what is in these folders.
for release in /var/lib/hutch/releases/[0-9]*; do
	release=${release##*/}
	case $release in *[!A-Za-z0-9.+~-]*) continue ;; esac
	if dpkg --compare-versions "$release" gt '@VERSION@'; then
		echo "hutch: the node has $release from its fleet, and runs that in place of this older package (see docs/guides/upgrades.md)" >&2
	fi
done

if deb-systemd-helper --quiet was-enabled hutch.service; then
	deb-systemd-helper enable hutch.service >/dev/null || true
else
	deb-systemd-helper update-state hutch.service >/dev/null || true
fi
if [ -d /run/systemd/system ]; then
	systemctl --system daemon-reload || true
	deb-systemd-invoke start hutch.service >/dev/null || echo "hutch: the service did not start (see journalctl -u hutch)" >&2
fi
