package pgrelay

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/hutch/hutch/internal/pgwire"
)

// asText has the server spell out a statement's binary parameters, so that a person can read the very values that are sent.
func (r *runner) asText(s pgwire.Statement) (pgwire.Statement, error) {
	const mostColumns = 1000
	var binary []int
	for i, p := range s.Params {
		if p.Binary == nil {
			continue
		}
		if i >= len(s.Types) || s.Types[i] == 0 {
			d, err := r.askDescription(s)
			if err != nil || i >= len(d.parameters.ParameterOIDs) {
				return s, cmp.Or(err, error(pgwire.Errorf(pgwire.CodeProtocol, "there are more values than parameters")))
			}
			s.Types = d.parameters.ParameterOIDs
		}
		binary = append(binary, i)
	}
	s.Params = slices.Clone(s.Params)
	for places := range slices.Chunk(binary, mostColumns) {
		if err := r.spellOut(s, places); err != nil {
			return s, err
		}
	}
	return s, nil
}

// exactText are the settings under which a value's text is read back as the same value.
var exactText = []string{"SET datestyle = ISO", "SET extra_float_digits = 3"}

func (r *runner) spellOut(s pgwire.Statement, places []int) error {
	var echo pgwire.Statement
	var columns []string
	for n, i := range places {
		columns, echo.Types, echo.Params = append(columns, fmt.Sprint("$", n+1)), append(echo.Types, s.Types[i]), append(echo.Params, s.Params[i])
	}
	echo.SQL = "SELECT " + strings.Join(columns, ", ")
	var row pgproto3.DataRow
	err := r.aside(pgwire.Read, echo, exactText, receiver{restart: ignoreAll.restart, take: func(kind byte, body []byte) {
		if kind == pgwire.DataRow && row.Decode(body) != nil {
			row.Values = nil
		}
	}})
	if err != nil || len(row.Values) != len(places) {
		return cmp.Or(err, error(pgwire.Errorf(pgwire.CodeProtocol, "the server did not spell out the parameters")))
	}
	for n, i := range places {
		s.Params[i] = pgwire.Param{Text: new(string(row.Values[n]))}
	}
	return nil
}
