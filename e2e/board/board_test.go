//go:build board

package board

import (
	"os"
	"testing"
)

// The parts share one board, and each builds on those before it.
func TestBoard(t *testing.T) {
	t.Parallel()
	b := newBoard(t, func(files string) {
		packUpgrades(t, files)
		packModel(t, files)
	})
	b.inOrder(t, []part{
		{"Install", b.install},
		{"Doctor", b.doctor},
		{"Inference", b.inference},
		{"Throttle", b.throttle},
		{"Fleet", b.fleet},
		{"ReadApproveParkAndRewind", b.mainJob},
		{"Upgrade", b.upgrade},
		{"Remove", b.remove},
	})
}

func (b *board) install(t *testing.T) {
	contains(t, b.Run(t, "cat /proc/interrupts"), "GICv"+os.Getenv("GIC"))
	contains(t, b.Run(t, "qemu-system-aarch64 --version"), "version "+os.Getenv("QEMU")+".")

	b.Run(t, "dpkg -i /media/host/hutch.deb")
	contains(t, b.Run(t, "systemctl show hutch -p ActiveState -p UnitFileState -p User -p Delegate"),
		"ActiveState=active", "UnitFileState=enabled", "User=hutch", "Delegate=yes")
	contains(t, b.Run(t, "cat /etc/hutch/hutch.yaml /usr/share/bash-completion/completions/hutch; ls /usr/share/man/man1"),
		"\nvm: {accel: kvm}\n", "__start_hutch", "hutch.1.gz")
	contains(t, b.Run(t, "id hutch"), "(kvm)", "(video)", "(render)", "(apex)")
	b.fails(t, "hutch serve", "/var/lib/hutch is the service's")
	b.fails(t, "setpriv --reuid pi --regid users --clear-groups hutch ps", "pi lacks the role run")

	// The node writes its own configuration here.
	b.feed(t, "cat >/tmp/ca.pem; hutch host add shop.test "+b.shop.address+" --ca /tmp/ca.pem", b.shop.ca)
	b.feed(t, "cat >>/etc/hutch/hutch.yaml", "approvals: {hold: 1s}\n")
	b.feed(t, "hutch secret set TOKEN --host shop.test", token)
}

func (b *board) doctor(t *testing.T) {
	contains(t, b.Run(t, "hutch doctor --json"), `"kvm-ok"`, `"restore-ok"`, `"cgroup-ok"`)
}
