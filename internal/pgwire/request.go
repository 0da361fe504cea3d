// Package pgwire is what a guest and its node say to each other about a PostgreSQL database.
//
// The guest keeps a client's session, so a checkpoint saves that with the VM. It sends the node one Request
// at a time. The node answers with PostgreSQL's own messages, and ends with a ReadyForQuery that holds a Status.
package pgwire

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// MaxRequest bounds a Request as JSON, and so a transaction.
const MaxRequest = 1 << 20

// Login opens a stream. It is answered with the server's ParameterStatus messages.
type Login struct {
	Host     string            `json:"host"`
	Port     int               `json:"port"`
	User     string            `json:"user"`
	Database string            `json:"database"`
	Options  map[string]string `json:"options,omitempty"` // the client's other startup parameters
}

// Op is what a Request asks for.
type Op string

// The operations. All but the last two take one statement.
const (
	Read     Op = "read"     // run it read-only
	Set      Op = "set"      // likewise, and report the parameters that then differ from the login's
	Describe Op = "describe" // give the types of its parameters and columns
	Try      Op = "try"      // run it in a trial: a transaction that is rolled back
	EndTrial Op = "end_trial"
	Write    Op = "write" // propose the statements as one transaction, and wait for the outcome
)

// Request is one thing that a client's session needs of the server.
type Request struct {
	Op Op `json:"op"`
	Transaction
	MaxRows uint32 `json:"max_rows,omitempty"`
	// InTrial makes a Try or a Describe go on with the trial that is open. Any other request ends that.
	// If such a Try has settings, they are for its statement alone, which is then undone.
	InTrial bool `json:"in_trial,omitempty"`
	// ID and Again are for a Write, and mean what they do for an HTTP request.
	ID    uint64 `json:"id,omitempty"`
	Again bool   `json:"again,omitempty"`
}

// Status ends the answer to a request.
type Status byte

// The statuses.
const (
	Done      Status = 'I'
	Failed    Status = 'E' // after an ErrorResponse
	Writes    Status = 'W' // the statement is no read, so any rows that came are void
	NoTrials  Status = 'N' // the policy allows none
	TrialOver Status = 'O' // the trial has ended, and must be run again from its start
)

// Transaction is statements with all that their meaning depends on. As JSON, it is the body of a proposal.
type Transaction struct {
	Options    map[string]string `json:"options,omitempty"`  // the node sets these, from the Login
	Settings   []string          `json:"settings,omitempty"` // the session's SET and RESET statements
	Statements []Statement       `json:"statements"`
}

// Statement is one statement with its parameters.
type Statement struct {
	SQL           string   `json:"sql"`
	Types         []uint32 `json:"types,omitempty"`
	Params        []Param  `json:"params,omitempty"`
	ResultFormats []int16  `json:"result_formats,omitempty"`
	// Seen is the hash of the rows that the client was given from a trial. It may have built on them, so they must not change.
	Seen string `json:"seen,omitempty"`
	// Told is the tag that it was given with them, such as UPDATE 1.
	Told string `json:"told,omitempty"`
}

// Param is NULL if it has neither form.
type Param struct {
	Text   *string `json:"text,omitempty"`
	Binary []byte  `json:"binary,omitzero"`
}

func (p Param) String() string {
	switch {
	case p.Binary != nil:
		return fmt.Sprintf(`\x%x`, p.Binary)
	case p.Text != nil:
		return "'" + strings.ReplaceAll(*p.Text, "'", "''") + "'"
	}
	return "NULL"
}

// String is the statement with its parameters, for the log.
func (s Statement) String() string {
	if len(s.Params) == 0 {
		return s.SQL
	}
	var all strings.Builder
	all.WriteString(s.SQL + " --")
	for i, p := range s.Params {
		fmt.Fprintf(&all, " $%d = %v", i+1, p)
	}
	return all.String()
}

// setting matches at the very start, with no room for a comment. The server takes one statement at a time, so what matches can only set.
var setting = regexp.MustCompile(`^(?i:SET|RESET)\s`)

// ParseRequest reads what a guest has sent.
func ParseRequest(encoded []byte) (r Request, _ error) {
	if err := json.Unmarshal(encoded, &r); err != nil {
		return r, fmt.Errorf("the request is malformed: %w", err)
	}
	switch r.Op {
	case Read, Set, Describe, Try:
		if len(r.Statements) != 1 {
			return r, errors.New("the request must have one statement")
		}
	case EndTrial:
		return r, nil
	case Write:
	default:
		return r, fmt.Errorf("%.20q is not an operation", r.Op)
	}
	return r, r.Check(r.Op == Write)
}

// Check refuses what the server would read otherwise than a person does. A proposal's parameters must be text, so that they can be shown.
func (t Transaction) Check(isProposal bool) error {
	const maxSettings, maxParams = 100, 1<<16 - 1
	if len(t.Statements) == 0 || len(t.Settings) > maxSettings {
		return fmt.Errorf("a transaction needs a statement, and has at most %d settings (use fewer SET statements)", maxSettings)
	}
	for _, sql := range t.Settings {
		if !setting.MatchString(sql) || strings.Contains(sql, "\x00") {
			return fmt.Errorf("%.40q is no SET or RESET", sql)
		}
	}
	for _, s := range t.Statements {
		if strings.Contains(s.SQL, "\x00") || max(len(s.Params), len(s.Types), len(s.ResultFormats)) > maxParams {
			return errors.New("a statement has a NUL, or too many parameters")
		}
		for _, p := range s.Params {
			if p.Binary != nil && (isProposal || p.Text != nil) {
				return errors.New("a parameter of a write is not text")
			}
		}
	}
	return nil
}
