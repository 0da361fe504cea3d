package pgwire

import (
	"bytes"
	"encoding/json"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestSplit(t *testing.T) {
	for _, statements := range [][]string{
		{"SELECT 1", " SELECT 2"},
		{`SELECT 'a;''b', "c;""d", E'e\';', 'f\'`, "END"},
		{"DO $x$ BEGIN a; $$ ; $$ END $x$", "SELECT a$b$, $1"},
		{"-- a;\nSELECT /* b; /* c; */ d; */ 1"},
		{"CREATE RULE r AS ON INSERT TO t DO (a; b)", "COMMIT"},
		{"CREATE FUNCTION f() BEGIN ATOMIC SELECT CASE WHEN a THEN 1 END; SELECT 2; END", "BEGIN", "SELECT 'open;"},
	} {
		if got := Split(strings.Join(statements, ";; /* nothing */ ;")); !slices.Equal(got, statements) {
			t.Errorf("got %q, want %q", got, statements)
		}
	}
	if got := Words(`; /* a */ RollBack TO "A b" ;`, 9); !slices.Equal(got, []string{"rollback", "to", `"A b"`}) {
		t.Errorf("the words are %q", got)
	}
}

func FuzzSplit(f *testing.F) {
	f.Add("a; E'\\'; $q$;$q$ /* ; */ (;) begin atomic ; end; \"")
	f.Fuzz(func(t *testing.T, sql string) {
		for _, statement := range Split(sql) {
			if again := Split(statement); len(again) != 1 || Bare(statement) == "" {
				t.Errorf("%q splits again, into %q", statement, again)
			}
		}
	})
}

func TestWhatAGuestMayNotAsk(t *testing.T) {
	for _, request := range []string{
		`{"op":"read","statements":[]}`,
		`{"op":"run","statements":[{"sql":"a"}]}`,
		`{"op":"read","settings":["COMMIT"],"statements":[{"sql":"a"}]}`,
		`{"op":"read","settings":["/* SET */ COMMIT"],"statements":[{"sql":"a"}]}`,
		`{"op":"write","statements":[{"sql":"DELETE FROM t\u0000 WHERE id = 1"}]}`,
		`{"op":"write","statements":[{"sql":"a","params":[{"binary":""}]}]}`,
	} {
		if _, err := ParseRequest([]byte(request)); err == nil {
			t.Errorf("%s is taken", request)
		}
	}
}

func FuzzRequest(f *testing.F) {
	f.Add([]byte(`{"op":"read","settings":["SET a = 1"],"statements":[{"sql":"a","params":[{},{"text":""},{"binary":""}]}]}`))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		r, err := ParseRequest(encoded)
		if err != nil {
			return
		}
		encoded, _ = json.Marshal(r)
		if again, err := ParseRequest(encoded); err != nil || again.Statements[0].String() != r.Statements[0].String() {
			t.Errorf("%+v comes back as %+v: %v", r, again, err)
		}
	})
}

func FuzzMessages(f *testing.F) {
	f.Add(Errorf(CodeLimit, "a").Append(Append(nil, DataRow, []byte("row")), ErrorResponse))
	f.Fuzz(func(t *testing.T, stream []byte) {
		var copied bytes.Buffer
		for r := NewReader(bytes.NewReader(stream), 16); ; {
			if _, _, err := r.Next(); err != nil || r.CopyTo(&copied) != nil {
				break
			}
		}
		if !bytes.HasPrefix(stream, copied.Bytes()) {
			t.Errorf("%q is copied as %q", stream, copied.Bytes())
		}
		e := ParseError(stream)
		e.Severity = "ERROR"
		r := NewReader(bytes.NewReader(e.Append(nil, ErrorResponse)), 16)
		_, size, _ := r.Next()
		if body, _ := r.Body(size); !reflect.DeepEqual(ParseError(body), e) {
			t.Errorf("%+v comes back as %+v", e, ParseError(body))
		}
		if _, _, err := r.Next(); err != io.EOF { //nolint:errorlint // that very value
			t.Errorf("after the error: %v", err)
		}
	})
}
