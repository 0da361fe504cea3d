package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"regexp"

	"github.com/hutch/hutch/internal/pgrelay"
	"github.com/hutch/hutch/internal/pgwire"
	"github.com/hutch/hutch/internal/testpeer"
	"github.com/hutch/hutch/scripts/internal/must"
	"github.com/hutch/hutch/scripts/internal/rig"
	"github.com/hutch/hutch/vm/channel"
)

const bouncerConfig = `[databases]
shop = host=%s port=%s user=agent password=%s
[pgbouncer]
listen_addr = %s
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
server_tls_sslmode = require
`

// postgres gives the gate and PgBouncer the same clients and the same server, in turns. Both reach it over TLS.
func (b *bench) postgres() {
	owner := &serverOwner{dir: b.Dir}
	defer owner.close()
	server := testpeer.Postgres(owner, "db.test")
	server.SQL("postgres", "CREATE DATABASE shop")
	must.Get(server.Admin("pgbench", "-qi", "shop").Output())
	server.AddRole("shop", "agent", token)

	p := &proxies{Rig: rig.Rig{Dir: owner.TempDir()}}
	defer p.stop()
	p.Write("hutch.yaml", fmt.Appendf(nil, "hosts: {db.test: {address: %q, ca: %q}}\npolicy: [{read: postgres://agent@db.test/shop, secret: TOKEN}]",
		server.Addr, server.CA))
	p.Write("secrets.json", fmt.Appendf(nil, `{"format": 1, "secrets": {"TOKEN": {"name": "TOKEN", "value": %q, "hosts": [{"host": "db.test"}]}}}`, token))
	bouncer := must.Get(testpeer.QuietAddr())
	serverHost, serverPort, _ := net.SplitHostPort(server.Addr)
	host, port, _ := net.SplitHostPort(bouncer)
	p.Write("pgbouncer.ini", fmt.Appendf(nil, bouncerConfig, serverHost, serverPort, token, host, port))
	flags := []string{"-q", p.Dir + "/pgbouncer.ini"}
	if os.Getuid() == 0 { // it refuses to run as root
		flags = append([]string{"-u", "nobody"}, flags...)
	}
	p.launch(bouncer, "pgbouncer", flags...)

	alone := b.build(gateAlone)
	var ours, theirs []int64
	for range 3 {
		withGate(alone, p.Dir, func(session *channel.Session) int64 {
			address, stop := relayTo(session)
			defer stop()
			total, rate := pgbench(server, address)
			ours = append(ours, rate)
			return total
		})
		_, rate := pgbench(server, bouncer)
		theirs = append(theirs, rate)
	}
	ratio := float64(median(ours)) / float64(median(theirs))
	b.report("pgbench -S through the gate, 16 at once", fmt.Sprintf("%d/s (%.2fx)", median(ours), ratio), fmt.Sprintf("PgBouncer: %d/s", median(theirs)),
		">= 0.4x", ratio >= 0.4)
}

// relayTo runs the guest's own relay on loopback.
func relayTo(session *channel.Session) (address string, stop func()) {
	relay := &pgrelay.Relay{Restored: channel.ErrRestored, Open: func(login pgwire.Login) (io.ReadWriteCloser, error) {
		return session.Open(context.Background(), channel.KindPostgres, login)
	}}
	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go relay.Serve(conn, "db.test", 5432)
		}
	}()
	return listener.Addr().String(), func() { listener.Close() }
}

var pgbenchResult = regexp.MustCompile(`(?s)actually processed: (\d+).*tps = (\d+)`)

func pgbench(server *testpeer.Database, address string) (total, rate int64) {
	cmd := exec.Command(server.Program("pgbench"), "-S", "-n", "-c", fmt.Sprint(connections), "-T", "5", "postgres://agent@"+address+"/shop")
	printed := must.Get(rig.Output(cmd))
	result := pgbenchResult.FindStringSubmatch(printed)
	if result == nil {
		must.Failf("pgbench printed: %s", printed)
	}
	return scan[int64](result[1]), scan[int64](result[2])
}
