package testpeer

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// Database is a PostgreSQL server on loopback. It takes only SCRAM there, with or without TLS.
type Database struct {
	Addr string // host:port
	CA   string // a file
	t    Owner
	dir  string
	bin  string
}

// Postgres starts the newest server that Debian has installed, or the one in the folder $HUTCH_POSTGRES_BIN. Its certificate is for name.
func Postgres(t Owner, name string, settings ...string) *Database {
	t.Helper()
	installed, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(installed) == 0 {
		t.Fatal("PostgreSQL is missing (run scripts/packages.sh peers)")
	}
	dir, err := os.MkdirTemp("", "pg") // short enough for a socket, and reachable by another user
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	d := &Database{Addr: freeAddrs(t, 1)[0], t: t, dir: dir, bin: cmp.Or(os.Getenv("HUTCH_POSTGRES_BIN"), filepath.Dir(installed[len(installed)-1]))}
	own, err := issue(dir+"/server", selfSigned(name), nil)
	must(t, err)
	d.CA = own.certFile
	var user *syscall.Credential
	if os.Getuid() == 0 { // the server refuses to run as root
		const nobody = 65534
		user = &syscall.Credential{Uid: nobody, Gid: nobody}
		for _, path := range []string{dir, own.certFile, own.keyFile} {
			must(t, os.Chown(path, nobody, nobody))
		}
	}
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(d.bin, program), append([]string{"-D", dir + "/data"}, args...)...)
		cmd.Dir, cmd.Env, cmd.SysProcAttr = dir, []string{"TZ=UTC"}, &syscall.SysProcAttr{Credential: user}
		return cmd
	}
	initdb := command("initdb", "-U", "postgres", "--auth-local=trust", "--auth-host=scram-sha-256", "--no-sync", "-E", "UTF8")
	if output, err := initdb.CombinedOutput(); err != nil {
		t.Fatal("initdb: ", string(output))
	}
	host, port, _ := net.SplitHostPort(d.Addr)
	args := []string{"-h", host, "-p", port, "-k", dir, "-F", "--ssl=on", "--ssl_cert_file=" + own.certFile, "--ssl_key_file=" + own.keyFile}
	for _, setting := range settings {
		args = append(args, "--"+setting)
	}
	p, err := startProcess(command("postgres", args...), dir+"/log")
	must(t, err)
	t.Cleanup(func() {
		_ = p.cmd.Process.Signal(syscall.SIGQUIT) // a kill would leave its children and its shared memory
		<-p.exited
	})
	must(t, p.await(50*time.Millisecond, func() bool { return d.Admin("psql", "-c", "SELECT").Run() == nil }))
	return d
}

// Program is the path of one of the server's clients, such as psql.
func (d *Database) Program(name string) string { return filepath.Join(d.bin, name) }

// Admin runs a client as the superuser.
func (d *Database) Admin(program string, args ...string) *exec.Cmd {
	_, port, _ := net.SplitHostPort(d.Addr)
	cmd := exec.Command(d.Program(program), args...)
	cmd.Env = []string{"PGHOST=" + d.dir, "PGPORT=" + port, "PGUSER=postgres"}
	return cmd
}

// SQL runs a script as the superuser, and returns its rows.
func (d *Database) SQL(database, script string) string {
	d.t.Helper()
	cmd := d.Admin("psql", "-qAt", "-v", "ON_ERROR_STOP=1", database)
	cmd.Stdin = strings.NewReader(script)
	output, err := cmd.CombinedOutput()
	if err != nil {
		d.t.Fatal(script, ": ", string(output))
	}
	return strings.TrimSpace(string(output))
}

// AddRole makes the role that the manual recommends, for a database's present tables.
func (d *Database) AddRole(database, role, password string) {
	d.t.Helper()
	d.SQL(database, fmt.Sprintf(`CREATE ROLE %s LOGIN PASSWORD '%s';
GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO %[1]s;
GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO %[1]s;`, role, password))
}
