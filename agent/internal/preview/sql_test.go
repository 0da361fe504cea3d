package preview

import (
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/pgwire"
)

func TestALongStatementHidesNoneAfterIt(t *testing.T) {
	padding := strings.Repeat("a", 2*maxText)
	insert := pgwire.Statement{SQL: "INSERT INTO notes VALUES ($1)", Params: []pgwire.Param{{Text: &padding}}}
	shown := SQL(pgwire.Transaction{Statements: []pgwire.Statement{insert, insert, {SQL: "SELECT '" + padding + "'"}, {SQL: "DELETE FROM orders"}}}, nil).Text
	for _, want := range []string{"2 × INSERT INTO notes", "aaa…\n", "1 × DELETE FROM orders", "more bytes"} {
		if !strings.Contains(shown, want) {
			t.Errorf("it lacks %q", want)
		}
	}
}
