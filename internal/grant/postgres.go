package grant

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/hutch/hutch/internal/text"
)

const (
	// Postgres is the scheme of a request to a PostgreSQL database.
	Postgres = "postgres"
	// MethodQuery is one statement that the server runs read-only.
	MethodQuery = "QUERY"
	// MethodTransaction is statements that write, and are committed together.
	MethodTransaction = "TRANSACTION"

	postgresPort = 5432
	// maxPostgresName is where the server cuts a name, so that a longer one would be judged as one role and log in as another.
	maxPostgresName = 63
)

func isPostgres(scheme string) bool {
	return strings.EqualFold(scheme, Postgres) || strings.EqualFold(scheme, "postgresql")
}

// DatabaseURL spells the URL that Canonical takes.
func DatabaseURL(user, host string, port int, database string) string {
	return Postgres + "://" + url.User(user).String() + "@" + authority(Postgres, host, port) + "/" + url.PathEscape(database)
}

// setDatabase makes the request one to USER@HOST:PORT/DATABASE.
func (r *Request) setDatabase(place string) error {
	if r.Method != MethodQuery && r.Method != MethodTransaction || r.Upgrade != "" {
		return fmt.Errorf("a request to a database is a %s or a %s (connect with a PostgreSQL client)", MethodQuery, MethodTransaction)
	}
	user, hostPort, database, err := cutDatabaseURL(place)
	if err != nil {
		return err
	}
	if r.Host, r.Port, err = SplitHost(hostPort); err != nil {
		return err
	}
	r.Scheme, r.Port, r.User, r.Database = Postgres, cmp.Or(r.Port, postgresPort), decodeOnce(user), decodeOnce(database)
	return cmp.Or(checkPostgresName("user", r.User), checkPostgresName("database", r.Database))
}

func cutDatabaseURL(place string) (user, hostPort, database string, err error) {
	hostPort, database, _ = strings.Cut(place, "/")
	if at := strings.LastIndexByte(hostPort, '@'); at >= 0 {
		user, hostPort = hostPort[:at], hostPort[at+1:]
	}
	switch {
	case strings.Contains(user, ":"), strings.Contains(hostPort, ":") && strings.Contains(database, "@") && user == "":
		err = errors.New("the URL has a password (remove it, store it with hutch secret set, and give the line a secret)")
	case strings.ContainsAny(place, "?#"):
		err = errors.New("a database's URL takes no parameters (the node always uses TLS, as hutch host add has set it up)")
	case strings.Contains(database, "/"):
		err = errors.New("a database's URL ends with its name (write postgres://USER@HOST:PORT/DATABASE)")
	}
	return user, hostPort, database, err
}

func checkPostgresName(what, name string) error {
	if name == "" || len(name) > maxPostgresName || text.Line(name) != name {
		return fmt.Errorf("the %s needs a name of 1 to %d printable bytes (write postgres://USER@HOST:PORT/DATABASE)", what, maxPostgresName)
	}
	return nil
}

// readDatabase makes a path of a user and a database. Like a topic, it has one reading.
func readDatabase(user, database string) readPath {
	path := make(readPath, 1)
	path[0].exact, path[0].loose = []string{user, database}, []string{foldCase(user), foldCase(database)}
	return path
}

// setDatabases makes the target a pattern of users and databases, from what follows postgres://.
func (t *target) setDatabases(k kind, place string) error {
	user, hostPort, database, err := cutDatabaseURL(strings.TrimSuffix(place, "/"))
	switch {
	case err != nil:
		return err
	case k != kindRead && k != kindWrite && k != kindDeny:
		return errors.New("a database has a read, write or deny line (a tcp line takes HOST:PORT alone)")
	case t.methods != nil:
		return errors.New("a database has no methods (remove them)")
	case k == kindDeny:
		user, database = cmp.Or(user, "*"), cmp.Or(database, "*")
	}
	t.scheme = Postgres
	if err := cmp.Or(t.setAuthority(hostPort), checkPostgresName("user", decodeOnce(user)), checkPostgresName("database", decodeOnce(database))); err != nil {
		return err
	}
	t.port = cmp.Or(t.port, postgresPort)
	pattern := func(name string) string { return strings.ReplaceAll(decodeOnce(markStars(name)), starStar, star) }
	t.path = pathPattern(readDatabase(pattern(user), pattern(database)))
	return nil
}

// allowsStatement is allows for a database. A write line allows queries too.
func (l *line) allowsStatement(s *subject) Class {
	switch {
	case s.Method == MethodQuery:
		return Read
	case l.kind == kindWrite:
		return Write
	}
	return Deny
}

// IsDatabase reports whether the rule is about a PostgreSQL database.
func (r Rule) IsDatabase() bool { return r.target().scheme == Postgres }
