//go:build peers

package testpeer

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
)

// Nginx runs one server block on loopback, and returns its address.
func Nginx(t testing.TB, directives string) string {
	t.Helper()
	dir, address := t.TempDir(), freeAddrs(t, 1)[0]
	config := "daemon off; master_process off; pid pid; events {} http { access_log off;"
	for _, user := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		config += fmt.Sprintf(" %s_temp_path %s;", user, user)
	}
	config += fmt.Sprintf(" server { listen %s; %s } }", address, directives)
	must(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte(config), 0o600))
	listens := func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	}
	start(t, dir, listens, "nginx", "-p", dir, "-e", "stderr", "-c", "nginx.conf")
	return address
}
