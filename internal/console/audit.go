package console

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/httpapi"
	"github.com/hutch/hutch/internal/text"
)

func (c *call) auditQuery() (audit.Query, error) {
	before, err := ParsePosition(c.param("after"))
	if err != nil {
		return audit.Query{}, err
	}
	since, err := audit.ParseSince(c.param("since"), time.Now())
	q := audit.Query{
		Task: c.param("task"), Kind: c.param("kind"), Verdict: c.param("verdict"), Text: c.param("text"),
		Since: since, Writes: c.param("writes") != "", Denied: c.param("denied") != "", Before: before, Limit: PageSize,
	}
	if err := cmp.Or(err, q.Check()); err != nil {
		return q, httpapi.Errorf(http.StatusBadRequest, "%w", err)
	}
	return q, nil
}

func (c *call) audit() (any, error) {
	q, err := c.auditQuery()
	if err != nil {
		return nil, err
	}
	return c.Backend.Audit(c.param("node"), q)
}

func (c *call) verifyAgain() (any, error) {
	var which struct {
		Node string `json:"node"`
	}
	if err := c.decode(&which); err != nil {
		return nil, err
	}
	return c.Backend.Verification(which.Node, true)
}

// auditCSV sends every record that the filters pass, newest first.
func (c *call) auditCSV() (any, error) {
	q, err := c.auditQuery()
	if err != nil {
		return nil, err
	}
	c.attach("audit.csv")
	out := csv.NewWriter(c)
	_ = out.Write(strings.Fields("node seq time task kind verdict state method url status rule secret principal proposal detail"))
	for q.Limit = 1000; ; {
		page, err := c.Backend.Audit(c.param("node"), q)
		if err != nil {
			return nil, err
		}
		for _, r := range page.Items {
			row := []string{r.Node, fmt.Sprint(r.Seq), r.Time.Format(time.RFC3339Nano), r.Task, string(r.Kind), r.Verdict, r.State,
				r.Method, r.URL, FormatPosition(uint64(r.Status)), r.Rule, r.Secret, r.Principal, r.Proposal, r.Detail}
			for i := range row {
				row[i] = cell(row[i])
			}
			_ = out.Write(row)
		}
		out.Flush()
		q.Before, err = ParsePosition(page.Next)
		if q.Before == 0 || out.Error() != nil || c.Context().Err() != nil {
			return nil, errors.Join(err, out.Error(), c.Context().Err())
		}
	}
}

// formula matches where a formula could begin. Some spreadsheets split a line at semicolons.
var formula = regexp.MustCompile(`(^|;)([\pZ"]*[-=+@＝＋－＠])`)

// cell escapes what a spreadsheet would take for a formula.
func cell(s string) string { return formula.ReplaceAllString(text.Line(s), "$1'$2") }
