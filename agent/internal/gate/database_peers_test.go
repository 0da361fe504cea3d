//go:build peers

package gate

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/pgrelay"
	"github.com/hutch/hutch/internal/pgwire"
	"github.com/hutch/hutch/internal/testpeer"
	"github.com/hutch/hutch/vm/channel"
)

const (
	shopURL   = "postgres://agent@db.test:5432/shop"
	writeShop = "write: " + shopURL + " + secret: TOKEN"
	withTrial = writeShop + " + dry_run: {rollback: true}"
)

// orders is a node, a real server, and the guest's relay on a port of its own.
type orders struct {
	*node
	server  *testpeer.Database
	address string

	mu    sync.Mutex
	guest *guest
}

func newOrders(t *testing.T, grants ...string) *orders {
	s := &orders{node: newNode(t), server: testpeer.Postgres(t, "db.test", "max_prepared_transactions=2")}
	s.server.SQL("postgres", "CREATE DATABASE shop")
	s.sql(`CREATE TABLE orders (id serial PRIMARY KEY, state text NOT NULL, note bytea, at timestamptz);
INSERT INTO orders (state) VALUES ('paid'), ('stuck'), ('stuck');
CREATE FUNCTION purge() RETURNS int AS 'DELETE FROM orders; SELECT 1' LANGUAGE sql;`)
	s.server.AddRole("shop", "agent", marker)
	s.list("db.test", s.server.Addr, "ca: "+s.server.CA)
	s.bind(api.Binding{Host: "db.test"})
	s.guest = s.run(grants...)
	relay := &pgrelay.Relay{Restored: errRestored, Open: func(login pgwire.Login) (io.ReadWriteCloser, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		stream, err := s.guest.link.Open(t.Context(), channel.KindPostgres, login)
		return restorable{stream, s.guest.link}, err
	}}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	s.address = listener.Addr().String()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go relay.Serve(conn, "db.test", 5432)
		}
	}()
	return s
}

var errRestored = errors.New("restored")

// restorable takes the end of its channel for a restore.
type restorable struct {
	*channel.Stream
	link *channel.Session
}

func (r restorable) Read(p []byte) (int, error) { return r.explain(r.Stream.Read(p)) }

func (r restorable) Write(p []byte) (int, error) { return r.explain(r.Stream.Write(p)) }

func (r restorable) explain(n int, err error) (int, error) {
	if err != nil && r.link.Context().Err() != nil {
		err = errRestored
	}
	return n, err
}

// park cuts every stream, runs meanwhile, and goes on with the ledger of before.
func (s *orders) park(meanwhile func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ledger := s.guest.session.Ledger()
	s.guest.stop()
	<-s.guest.link.Context().Done()
	meanwhile()
	s.guest = s.boot(s.guest.task, ledger)
}

func (s *orders) sql(script string) string { s.t.Helper(); return s.server.SQL("shop", script) }

func (s *orders) states() string {
	return s.sql("SELECT string_agg(state, ' ' ORDER BY id) FROM orders")
}

func (s *orders) connectAs(user string) (*pgx.Conn, error) {
	conn, err := pgx.Connect(s.t.Context(), "postgres://"+user+"@"+s.address+"/shop")
	if err == nil {
		s.t.Cleanup(func() { conn.Close(context.Background()) })
	}
	return conn, err
}

func (s *orders) psql(args ...string) string {
	output, _ := exec.Command(s.server.Program("psql"), append([]string{"-XAt", "postgres://agent@" + s.address + "/shop"}, args...)...).CombinedOutput()
	return strings.TrimSpace(string(output))
}

// approving runs a client, and approves the one proposal that it makes. It returns that one's preview.
func (s *orders) approving(client func()) (preview string) {
	s.t.Helper()
	before, done := s.states(), later(func() bool { client(); return true })
	e := s.asking()
	equal(s.t, "the rows before approval", s.states(), before)
	s.decide(e, api.Approve)
	receive(s.t, done)
	return e.Preview
}

func later[T any](do func() T) <-chan T {
	result := make(chan T, 1)
	go func() { result <- do() }()
	return result
}

func codeOf(err error) string {
	if known, ok := errors.AsType[*pgconn.PgError](err); ok {
		return known.Code
	}
	return fmt.Sprint(err)
}

func TestPeerQueriesFlow(t *testing.T) {
	s := newOrders(t, "read: "+shopURL+" + secret: TOKEN")
	ctx, conn := t.Context(), must(s.connectAs("agent"))
	var count int
	var hasTLS, isNull bool
	check(conn.QueryRow(ctx, "SELECT count(*) FROM orders WHERE id = ANY($1) AND state = $2", []int{1, 2}, "stuck").Scan(&count))
	check(conn.QueryRow(ctx, "SELECT ssl, $1::bytea IS NULL FROM pg_stat_ssl WHERE pid = pg_backend_pid()", []byte{}).Scan(&hasTLS, &isNull))
	equal(t, "the count, TLS and an empty value", fmt.Sprint(count, hasTLS, isNull), "1 true false")
	contains(t, s.psql("-c", `\d orders`, "-c", "SELECT 'a;b'; ; SELECT 2", "-c", `\copy orders (id) TO STDOUT`, "-c", "SELECT nope"),
		"state|text", "a;b\n2\n1\n2\n3", `column "nope" does not exist`)
	equal(t, "settings", s.psql("-q", "-c", "SET TIME ZONE 'Asia/Tokyo'", "-c", "BEGIN; SET LOCAL timezone = 'Europe/Oslo'; SHOW timezone; COMMIT",
		"-c", "BEGIN; RESET timezone; ROLLBACK", "-c", "SHOW timezone"), "Europe/Oslo\nAsia/Tokyo")
	must(conn.Exec(ctx, "SET timezone = 'Asia/Tokyo'"))
	equal(t, "what the client is told of that", conn.PgConn().ParameterStatus("TimeZone"), "Asia/Tokyo")

	s.sql("SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE usename = 'agent'")
	s.park(func() {})
	var zone string
	check(conn.QueryRow(ctx, "SHOW timezone").Scan(&zone))
	s.sql("SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE usename = 'agent'")
	check(conn.QueryRow(ctx, "SELECT current_setting('timezone')").Scan(&zone))
	equal(t, "the setting after a restore and a lost connection", zone, "Asia/Tokyo")

	contains(t, s.psql("-c", "DELETE FROM orders"), "allows only queries", "- write: "+shopURL+"\n  secret: TOKEN")
	contains(t, s.psql("-c", "BEGIN ISOLATION LEVEL SERIALIZABLE", "-c", "DECLARE c CURSOR FOR SELECT 1"), "only be READ COMMITTED", "DECLARE needs a session")
	contains(t, fmt.Sprint(s.records(audit.Request)), "QUERY "+shopURL, "state = $2 -- $1 = ", "$2 = 'stuck'", "SELECT nope")
	equal(t, "proposals", s.proposals(), 0)
}

func TestPeerRowsStreamAndACancelReachesTheServer(t *testing.T) {
	s := newOrders(t, writeShop)
	conn := must(s.connectAs("agent"))
	rows := must(conn.Query(t.Context(), "SELECT repeat('x', 100000), pg_sleep(CASE WHEN n = 30 THEN 3600 ELSE 0 END)::text FROM generate_series(1, 30) n"))
	for range 20 {
		equal(t, "a row before the statement ends", rows.Next(), true)
	}
	check(conn.PgConn().CancelRequest(t.Context()))
	rows.Close()
	equal(t, "the error", codeOf(rows.Err()), "57014")
	for deadline := time.Now().Add(hangTimeout); s.sql("SELECT count(*) FROM pg_stat_activity WHERE usename = 'agent'") != "0"; {
		if time.Now().After(deadline) {
			t.Fatal("the statement still runs")
		}
	}
	check(conn.Ping(t.Context()))
}

// The guest is hostile, so these go straight to the node.
func TestPeerNothingGetsOutOfAReadOrATrial(t *testing.T) {
	s := newOrders(t, writeShop)
	s.configure(policy(withTrial))
	stream := s.guest.open(channel.KindPostgres, pgwire.Login{
		Host: "db.test", Port: 5432, User: "agent", Database: "shop", Options: map[string]string{"options": "-c default_transaction_read_only=off"},
	})
	answers := pgwire.NewReader(bufio.NewReader(stream), 4096)
	status := func() pgwire.Status {
		for {
			kind, size, err := answers.Next()
			check(err)
			if body := must(answers.Body(size)); kind == pgwire.ReadyForQuery {
				return pgwire.Status(body[0])
			}
		}
	}
	ask := func(op pgwire.Op, inTrial bool, sql string, settings ...string) pgwire.Status {
		request := pgwire.Request{Op: op, InTrial: inTrial, Transaction: pgwire.Transaction{Settings: settings, Statements: []pgwire.Statement{{SQL: sql}}}}
		must(stream.Write(pgwire.Append(nil, pgwire.RequestKind, must(json.Marshal(request)))))
		return status()
	}
	equal(t, "the login", status(), pgwire.Done)
	const purge = "DELETE FROM orders"
	escapes := []string{
		"COMMIT", "END", "/**/ commit and chain", ";COMMIT", "ROLLBACK", "PREPARE TRANSACTION 'a'", "/* /* */ */ ;prepare transaction 'b'",
		"COMMIT; " + purge, "SELECT 1; COMMIT", "SET TRANSACTION READ WRITE", "BEGIN READ WRITE", "RESET ALL", "DISCARD ALL",
		"SET SESSION CHARACTERISTICS AS TRANSACTION READ WRITE", "SELECT set_config('transaction_read_only', 'off', false), purge()",
		"SELECT set_config('transaction_read_only', NULL, false), purge()", "DO $$ BEGIN RESET transaction_read_only; " + purge + "; END $$",
		"DO $$ BEGIN COMMIT; " + purge + "; COMMIT; END $$", "EXPLAIN ANALYZE " + purge, "WITH d AS (" + purge + " RETURNING 1) SELECT * FROM d",
		"SELECT lo_create(7)", "COPY orders TO PROGRAM 'true'", "COPY orders FROM STDIN", "SELECT setval('orders_id_seq', 1)",
	}
	for _, escape := range escapes {
		ask(pgwire.Read, false, escape)
		ask(pgwire.Set, false, escape)
		equal(t, "a write after "+escape, ask(pgwire.Read, false, purge), pgwire.Writes)
		if got := ask(pgwire.Read, false, purge, escape); got == pgwire.Done {
			t.Errorf("a write under the setting %s is a read", escape)
		}
		equal(t, "a trial", ask(pgwire.Try, false, purge), pgwire.Done)
		ask(pgwire.Try, true, escape)
		ask(pgwire.Try, true, "COMMIT")
	}
	for _, lost := range []string{"NOTIFY a", "SELECT lo_create(8)", "SELECT * FROM orders FOR UPDATE", "VACUUM orders", "LOCK orders"} {
		equal(t, lost, ask(pgwire.Read, false, lost), pgwire.Writes)
	}
	equal(t, "the rows", s.states(), "paid stuck stuck")
	equal(t, "what else is left",
		s.sql("SELECT last_value, (SELECT count(*) FROM pg_prepared_xacts), (SELECT count(*) FROM pg_largeobject_metadata) FROM orders_id_seq"), "3|0|0")

	equal(t, "a trial", ask(pgwire.Try, false, purge), pgwire.Done)
	s.sql("UPDATE orders SET note = 'a'") // it waits for the trial's locks
	equal(t, "a trial after a pause", ask(pgwire.Try, true, purge), pgwire.TrialOver)
}

func TestPeerLoginsThatAreRefused(t *testing.T) {
	s := newOrders(t, "write: postgres://*@db.test/* + secret: TOKEN")
	refusal := func(user string) string {
		_, err := s.connectAs(user)
		known, _ := errors.AsType[*pgconn.PgError](err)
		if known == nil {
			return fmt.Sprint(err)
		}
		return known.Message + "\n" + known.Hint
	}
	s.sql("CREATE ROLE boss SUPERUSER; CREATE ROLE middle NOINHERIT IN ROLE boss")
	for i, c := range [][2]string{
		{"SUPERUSER", "act as a superuser"}, {"NOINHERIT IN ROLE middle", "act as a superuser"}, {"IN ROLE pg_execute_server_program", "run programs"},
		{"IN ROLE pg_signal_backend", "signal"}, {"IN ROLE agent", "signal"}, {"REPLICATION", "replication slots"}, {"CREATEROLE", "create roles"},
	} {
		s.sql(fmt.Sprintf("CREATE ROLE r%d LOGIN PASSWORD '%s' %s", i, marker, c[0]))
		contains(t, refusal(fmt.Sprint("r", i)), c[1], "CREATE ROLE hutch_agent")
	}
	_, remedy, _ := strings.Cut(refusal("r0"), "grant:\n")
	s.sql(strings.Replace(remedy, "choose one", marker, 1) + "GRANT pg_monitor TO hutch_agent")
	equal(t, "the role that was printed", refusal("hutch_agent"), "<nil>")

	s.sql("CREATE EXTENSION dblink")
	contains(t, refusal("agent"), "can call dblink")
	_, remedy, _ = strings.Cut(refusal("agent"), "need it:\n")
	s.sql(remedy)
	equal(t, "after the remedy", refusal("agent"), "<nil>")

	s.sql("ALTER ROLE agent PASSWORD 'another'")
	contains(t, refusal("agent"), "does not accept the password of agent, which is secret TOKEN")
	s.hosts = ""
	s.list("db.test", s.server.Addr, "")
	contains(t, refusal("hutch_agent"), "hutch host add db.test --ca")
	s.hosts = ""
	s.list("db.test", s.server.Addr, "plain_http: true")
	equal(t, "where the owner does without TLS", refusal("hutch_agent"), "<nil>")
}

func TestPeerWritesWithoutTrials(t *testing.T) {
	s := newOrders(t, writeShop)
	ctx, conn := t.Context(), must(s.connectAs("agent"))
	var id int
	contains(t, s.approving(func() {
		at := time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC)
		check(conn.QueryRow(ctx, "UPDATE orders SET state = $1, note = $2, at = $3 WHERE id = $4 RETURNING id", "it's", []byte{1}, at, 2).Scan(&id))
	}), "1 statement, not tried", "UPDATE orders SET", "$1 = 'it''s'", "$3 = '2027-01-02 03:04:05+00'", "$4 = '2'")
	equal(t, "the row that came back, and what is stored", fmt.Sprint(id, " ", s.sql("SELECT note FROM orders WHERE id = 2")), `2 \x01`)

	var output string
	contains(t, s.approving(func() {
		output = s.psql("-c", "SET search_path = public", "-c", "BEGIN; DELETE FROM orders WHERE id = 1; INSERT INTO orders (state) VALUES ('new'); COMMIT")
	}), "2 statements", "SET search_path = public")
	equal(t, "a transaction that is sent at once", output, "SET\nBEGIN\nDELETE 1\nINSERT 0 1\nCOMMIT")

	contains(t, s.approving(func() {
		output = s.psql("-c", "BEGIN", "-c", "UPDATE orders SET state = 'a'", "-c", "SAVEPOINT p", "-c", "DELETE FROM orders", "-c", "SELECT * FROM orders",
			"-c", "SELECT 1", "-c", "ROLLBACK TO p", "-c", "UPDATE orders SET state = 'b' WHERE id = 4", "-c", "COMMIT")
	}), "2 statements")
	contains(t, output, "HELD", "has no rows yet", "transaction is aborted", "ROLLBACK\nHELD\nCOMMIT")
	equal(t, "the rows", s.states(), "a a b")

	s.approving(func() {
		batch := &pgx.Batch{}
		batch.Queue("DELETE FROM orders WHERE id = $1", 2)
		batch.Queue("UPDATE orders SET state = NULL")
		equal(t, "a batch that fails", codeOf(conn.SendBatch(ctx, batch).Close()), "23502")
	})
	failed := must(s.Proposals.Latest(1))[0]
	contains(t, fmt.Sprint(failed.Status, " ", failed.Reason), "409 it failed, and was not committed", "not-null")
	s.approving(func() {
		equal(t, "a statement that runs alone", must(conn.Exec(ctx, "VACUUM orders")).String(), "VACUUM")
	})

	denied := later(func() string { return s.psql("-c", "SELECT purge()") })
	s.decide(s.asking(), api.Deny)
	contains(t, receive(t, denied), "denied by ada: as discussed")
	contains(t, s.psql("-c", "BEGIN", "-c", "DELETE FROM orders", "-c", "ROLLBACK", "-c", "BEGIN READ ONLY", "-c", "DELETE FROM orders"),
		"read-only transaction")
	equal(t, "the rows and the proposals", fmt.Sprint(s.states(), " ", s.proposals()), "a a b 6")
	contains(t, fmt.Sprint(s.records(audit.Statement)), "VALUES ('new')", "state = 'b'")
}

func TestPeerWritesWithTrials(t *testing.T) {
	s := newOrders(t, writeShop)
	s.configure(policy(withTrial))
	ctx, conn := t.Context(), must(s.connectAs("agent"))
	const fix = "UPDATE orders SET state = 'paid' WHERE state = $1"
	tx := must(conn.Begin(ctx))
	equal(t, "the rows of a statement", must(tx.Exec(ctx, fix, "stuck")).RowsAffected(), 2)
	s.park(func() {})
	var stuck int
	check(tx.QueryRow(ctx, "SELECT count(*) FROM orders WHERE state = 'stuck' AND id > $1", 0).Scan(&stuck))
	equal(t, "what the transaction then sees", stuck, 0)

	committed := later(func() error { return tx.Commit(ctx) })
	e := s.asking()
	contains(t, e.Preview, "2 statements, tried and rolled back", "Statement 1 gave UPDATE 2")
	s.sql("INSERT INTO orders (state) VALUES ('stuck')")
	s.decide(e, api.Approve)
	e = s.until(e.ID, func(e *approval.Entry) bool { return e.Revision == 2 })
	contains(t, string(e.State)+e.Preview, "stale", "Statement 1 gave UPDATE 3, though the task was told UPDATE 2")
	equal(t, "the rows while it is stale", s.states(), "paid stuck stuck stuck")
	s.decide(e, api.Approve)
	check(receive(t, committed))
	equal(t, "the rows", s.states(), "paid paid paid paid")

	_, err := conn.Exec(ctx, "INSERT INTO orders (id, state) VALUES (1, 'twice')")
	equal(t, "a write that fails in its trial", codeOf(err), "23505")
	tx = must(conn.Begin(ctx))
	check(tx.QueryRow(ctx, "INSERT INTO orders (state) VALUES ('new') RETURNING id").Scan(new(int)))
	equal(t, "a commit after an id that will not be the row's", codeOf(tx.Commit(ctx)), pgwire.CodeRetry)
	equal(t, "proposals", s.proposals(), 1)
	_, err = conn.Exec(ctx, "SELECT currval('orders_id_seq')")
	equal(t, "a value that only a trial has drawn", codeOf(err), "55000")

	tx = must(conn.Begin(ctx))
	equal(t, "the rows of a change that guards itself", must(tx.Exec(ctx, "UPDATE orders SET note = 'a' WHERE id = 1 AND state = 'paid'")).RowsAffected(), 1)
	s.sql("UPDATE orders SET state = 'gone' WHERE id = 1")
	equal(t, "its commit after another's change", codeOf(tx.Commit(ctx)), pgwire.CodeRetry)

	must(conn.Exec(ctx, "SET datestyle = 'SQL, DMY'; SET timezone = 'Asia/Kolkata'; SET extra_float_digits = -14"))
	contains(t, s.approving(func() {
		tx = must(conn.Begin(ctx))
		for range 2 { // before the trial, and within it
			must(tx.Exec(ctx, "UPDATE orders SET at = $1 WHERE $2::float8 > 0", time.Unix(0, 0), 1.25))
		}
		check(tx.Commit(ctx))
	}), "'1970-01-01 05:30:00+05:30'\n  $2 = '1.25'\n\nStatement 2", "does not undo")
	equal(t, "the time that is stored", s.sql("SELECT DISTINCT at = 'epoch' FROM orders"), "t")
	contains(t, s.approving(func() { must(conn.Exec(ctx, "VACUUM orders")) }), "cannot be tried")

	s.sql("GRANT UPDATE ON SEQUENCE orders_id_seq TO agent")
	contains(t, s.psql("-c", "BEGIN", "-c", "SELECT setval('orders_id_seq', 1)"), "can set") // before version 16, the login is refused
	equal(t, "whether the sequence is as it was", s.sql("SELECT last_value > 1 FROM orders_id_seq"), "t")
}

func TestPeerWhatWouldBeLostIsRefused(t *testing.T) {
	s := newOrders(t, writeShop)
	for sql, want := range map[string]string{
		"BEGIN DELETE FROM orders": "semicolon", "COMMIT PREPARED 'a'": "does not know", "CREATE TEMP TABLE orders (a int)": "ON COMMIT DROP",
		"SELECT set_config('app.tenant', 'a', false)": "use SET", "SELECT pg_catalog.pg_try_advisory_lock(1)": "would end with it",
		"SELECT 'set_config(' AS set_config": "set_config(",
	} {
		contains(t, s.psql("-c", sql), want)
	}
	contains(t, s.psql("-c", "SET default_transaction_read_only = on", "-c", "DELETE FROM orders"), "read-only transaction")
	_, err := must(s.connectAs("agent")).PgConn().Prepare(t.Context(), "", "COMMIT; DELETE FROM orders", nil)
	equal(t, "two commands in a prepared statement", codeOf(err), pgwire.CodeSyntax)
	equal(t, "proposals", s.proposals(), 0)
	contains(t, s.approving(func() { s.psql("-c", "SELECT pg_notify('a', 'b')") }), "pg_notify")
}

func TestPeerTwoClientsThatWriteTheSameWriteTwice(t *testing.T) {
	s := newOrders(t, writeShop)
	insert := func() string { return s.psql("-c", "INSERT INTO orders (state) VALUES ('new')") }
	first, second := later(insert), later(insert)
	e := s.asking()
	for deadline := time.Now().Add(hangTimeout); len(s.records(audit.Request)) < 2 && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	s.decide(e, api.Approve)
	s.until(e.ID, (*approval.Entry).Ready)
	s.decide(s.asking(), api.Approve)
	equal(t, "the answers", receive(t, first)+receive(t, second), "INSERT 0 1INSERT 0 1")
	equal(t, "the rows", s.states(), "paid stuck stuck new new")
}

func TestPeerAWriteIsSentOnceWhoeverLeaves(t *testing.T) {
	s := newOrders(t, writeShop)
	const insert = "INSERT INTO orders (state) VALUES ('new') RETURNING id"
	ctx, leave := context.WithCancel(t.Context())
	left := later(func() error { _, err := must(s.connectAs("agent")).Exec(ctx, insert); return err })
	e := s.asking()
	leave()
	equal(t, "the client has left", errors.Is(receive(t, left), context.Canceled), true)
	s.guest.awaitWaits(0)

	must(s.connectAs("agent")) // an idle client keeps no task from being parked
	again := later(func() string { return s.psql("-c", insert) })
	s.guest.awaitWaits(1)
	s.park(func() {
		s.decide(e, api.Approve)
		s.until(e.ID, (*approval.Entry).Ready)
	})
	equal(t, "the answer", receive(t, again), "4\nINSERT 0 1")
	equal(t, "the rows and the proposals", fmt.Sprint(s.states(), " ", s.proposals()), "paid stuck stuck new 1")

	unanswered := later(func() string { return s.psql("-v", "VERBOSITY=verbose", "-c", insert) })
	s.guest.awaitWaits(1)
	s.park(func() { s.sql("ALTER ROLE agent NOLOGIN") })
	contains(t, receive(t, unanswered), pgwire.CodeOutcomeUnknown)
}
