package pgrelay

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/hutch/hutch/internal/pgwire"
)

// local is a statement about the session or its transaction. The relay carries it out itself, since each statement reaches the server alone.
type local struct {
	run         func(r *runner, sql string, words []string) (tag string, _ error) // nil for any other statement
	words       []string
	endsFailure bool // it may be run in a transaction that has failed
	commits     bool
}

var (
	fromClient     = regexp.MustCompile(`(?i)\bfrom\s+stdin\b`)
	temporaryTable = regexp.MustCompile(`^create (local |global )?temp(orary)? table`)
	dropsOnCommit  = regexp.MustCompile(`(?i)\bon\s+commit\s+drop\b`)

	// transactionControl matches the words of those statements. The server never sees them, so it cannot refuse a faulty one.
	transactionControl = regexp.MustCompile(`^((begin( work| transaction)?|start transaction)` +
		`( ,| isolation level \w+( \w+)?| read (only|write)|( not)? deferrable)*` +
		`|(commit|end|rollback|abort)( work| transaction)?( and( no)? chain)?` +
		`|(savepoint|release( savepoint)?|rollback( work| transaction)? to( savepoint)?) ([^ ]+|"[^"]*"))$`)
)

func localOf(sql string) local {
	first := pgwire.Words(sql, 1)
	if len(first) == 0 {
		return local{run: func(*runner, string, []string) (string, error) { return "", nil }, endsFailure: true}
	}
	var l local
	switch first[0] {
	case "begin", "start":
		l.run = (*runner).runBegin
	case "commit", "end":
		l = local{run: (*runner).runCommit, endsFailure: true}
	case "rollback", "abort":
		l = local{run: (*runner).runRollback, endsFailure: true}
	case "savepoint", "release":
		l.run = (*runner).runSavepoint
	case "set", "reset":
		l.run = (*runner).runSet
	case "deallocate", "discard":
		l.run = (*runner).runDiscard
	case "listen", "declare":
		l.run = refusing(strings.ToUpper(first[0]) + " needs a session of its own, and each statement runs alone (use a plain query)")
	case "copy":
		if !fromClient.MatchString(sql) {
			return l
		}
		l.run = refusing("COPY FROM STDIN cannot be shown for approval (use INSERT)")
	case "create":
		if !temporaryTable.MatchString(strings.Join(pgwire.Words(sql, 4), " ")) || dropsOnCommit.MatchString(sql) {
			return l
		}
		l.run = refusing("a temporary table ends with its transaction (add ON COMMIT DROP, or use WITH)")
	default:
		return l
	}
	l.words = pgwire.Words(sql, 16)
	l.commits = (first[0] == "commit" || first[0] == "end") && !chains(l.words)
	controls := l.endsFailure || slices.Contains([]string{"begin", "start", "savepoint", "release"}, first[0])
	if controls && !transactionControl.MatchString(strings.Join(l.words, " ")) {
		return local{run: refusing("hutch does not know this form of " + strings.ToUpper(first[0]) + " (is a semicolon missing?)")}
	}
	return l
}

var lastingFunction = regexp.MustCompile(`^"?(set_config|pg_(try_)?advisory_(xact_)?lock(_shared)?|pg_notify)"?$`)

// outlastsARead looks for the functions whose effect the rollback of a read would undo without a word. A notification is then a write.
func outlastsARead(sql string) (notifies bool, _ error) {
	if lower := strings.ToLower(sql); !strings.Contains(lower, "set_config") && !strings.Contains(lower, "pg_") {
		return false, nil
	}
	words := pgwire.Words(sql, -1)
	for i, name := range words[:len(words)-1] {
		switch {
		case words[0] == "create" || words[i+1] != "(" || !lastingFunction.MatchString(name):
		case unquote(name) == "pg_notify":
			notifies = true
		default:
			return false, pgwire.Errorf(pgwire.CodeUnsupported, "each read runs alone, so %s() would end with it (use SET, or lock rows with FOR UPDATE)", name)
		}
	}
	return notifies, nil
}

func refusing(why string) func(*runner, string, []string) (string, error) {
	return func(*runner, string, []string) (string, error) {
		return "", pgwire.Errorf(pgwire.CodeUnsupported, "%s", why)
	}
}

func (r *runner) runLocal(s step, l local) error {
	tag, err := l.run(r, s.execute.SQL, l.words)
	if err == nil {
		r.complete(s, tag)
	}
	return err
}

// complete answers a step that has no rows. An empty tag is for an empty statement.
func (r *runner) complete(s step, tag string) {
	if s.wantsNoData {
		r.out.add(pgwire.NoData, nil)
	}
	if tag == "" {
		r.out.add(pgwire.EmptyQueryResponse, nil)
	} else {
		r.out.complete(tag)
	}
}

var strongerIsolation = regexp.MustCompile(`(?is)isolation.*(serializable|repeatable)`)

var errIsolation = pgwire.Errorf(pgwire.CodeUnsupported, "each read runs alone, so a transaction can only be READ COMMITTED (leave out the isolation level)")

func (r *runner) runBegin(sql string, words []string) (string, error) {
	if strongerIsolation.MatchString(sql) {
		return "", errIsolation
	}
	r.tx.isExplicit = true
	r.tx.noteAccess(words)
	if words[0] == "start" {
		return "START TRANSACTION", nil
	}
	return "BEGIN", nil
}

func (t *transaction) noteAccess(words []string) {
	for _, word := range words {
		if word == "only" || word == "write" {
			t.access = word
		}
	}
}

func chains(words []string) bool {
	return slices.Contains(words, "chain") && !slices.Contains(words, "no")
}

func (r *runner) runCommit(_ string, words []string) (tag string, err error) {
	ended := r.tx
	if ended.hasFailed {
		return r.runRollback("", words)
	}
	if err = r.commit(nil); err == nil && chains(words) {
		r.tx.isExplicit, r.tx.access = ended.isExplicit, ended.access
	}
	return "COMMIT", err
}

func (r *runner) runRollback(_ string, words []string) (string, error) {
	if slices.Contains(words, "to") {
		return "ROLLBACK", r.rollbackTo(unquote(words[len(words)-1]))
	}
	ended := r.tx
	r.reset()
	if chains(words) {
		r.tx.isExplicit, r.tx.access = ended.isExplicit, ended.access
	}
	return "ROLLBACK", nil
}

func (r *runner) runSavepoint(_ string, words []string) (string, error) {
	name := unquote(words[len(words)-1])
	if !r.tx.isExplicit {
		return "", &pgwire.Error{Code: "25P01", Message: "a savepoint can only be used in transaction blocks"}
	}
	if words[0] == "savepoint" {
		r.tx.savepoints = append(r.tx.savepoints, savepoint{name, len(r.tx.held), r.settings})
		return "SAVEPOINT", nil
	}
	at, err := r.tx.findSavepoint(name)
	if err == nil {
		r.tx.savepoints = r.tx.savepoints[:at]
	}
	return "RELEASE", err
}

// runDiscard leaves prepared statements to session.deallocate.
func (r *runner) runDiscard(_ string, words []string) (string, error) {
	if slices.Equal(words, []string{"discard", "all"}) {
		r.adopt(settings{parameters: r.node.parameters})
	}
	if words[0] == "deallocate" && words[len(words)-1] != "all" {
		return "DEALLOCATE", nil
	}
	return strings.ToUpper(words[0] + " " + words[len(words)-1]), nil
}

// settings are what a client has set. They go with each statement. A value is never changed, so it can be kept to go back to.
type settings struct {
	statements []string
	parameters map[string]string // what the server reports under them
	// lasting is the settings without those that end with the transaction, or nil if there are none of those.
	lasting *settings
}

func (r *runner) runSet(sql string, words []string) (string, error) {
	tag := strings.ToUpper(words[0])
	switch {
	case strongerIsolation.MatchString(sql):
		return "", errIsolation
	case len(words) > 1 && words[1] == "transaction":
		r.tx.noteAccess(words)
		return tag, nil
	}
	bare := pgwire.Bare(sql)
	next, err := r.with(r.settings, bare)
	switch isLocal := len(words) > 1 && (words[1] == "local" || words[1] == "constraints"); {
	case err != nil:
	case isLocal:
		next.lasting = new(r.settings.afterTransaction())
	case r.settings.lasting != nil:
		next.lasting = new(settings)
		*next.lasting, err = r.with(*r.settings.lasting, bare)
	}
	if err != nil {
		return "", err
	}
	if len(r.tx.held) > 0 {
		r.tx.held = append(r.tx.held, pgwire.Statement{SQL: bare})
	}
	r.adopt(next)
	return tag, nil
}

func (s settings) afterTransaction() settings {
	if s.lasting != nil {
		return *s.lasting
	}
	return s
}

// with has the server check one more setting.
func (r *runner) with(base settings, sql string) (settings, error) {
	next := settings{parameters: maps.Clone(r.node.parameters)}
	r.tx.isTrialOpen = false
	request := pgwire.Request{Op: pgwire.Set, Transaction: pgwire.Transaction{Settings: base.statements, Statements: []pgwire.Statement{{SQL: sql}}}}
	_, err := r.node.ask(request, receiver{func(kind byte, body []byte) { noteParameter(next.parameters, kind, body) }, ignoreAll.restart})
	if err == nil && next.parameters["client_encoding"] != "UTF8" {
		err = pgwire.Errorf(pgwire.CodeUnsupported, "the client's encoding is always UTF8")
	}
	// An earlier statement that sets the same is dropped, so that a client which sets before each query stays within the limit.
	name := settingName(sql)
	next.statements = append(slices.DeleteFunc(slices.Clone(base.statements), func(old string) bool { return name == "all" || settingName(old) == name }), sql)
	return next, err
}

// settingName is the words before the value.
func settingName(sql string) string {
	words := pgwire.Words(sql, 16)
	if at := slices.IndexFunc(words, func(word string) bool { return word == "=" || word == "to" }); at > 0 {
		return strings.Join(words[1:at], " ")
	}
	if words[0] == "reset" {
		return strings.Join(words[1:], " ")
	}
	return sql
}

// adopt tells the client of the parameters that change.
func (r *runner) adopt(next settings) {
	for name, value := range next.parameters {
		if old, known := r.settings.parameters[name]; !known || old != value {
			r.out.send(&pgproto3.ParameterStatus{Name: name, Value: value})
		}
	}
	r.settings = next
}
