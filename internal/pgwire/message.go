package pgwire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/hutch/hutch/internal/text"
)

// The kinds of message that a server sends, by the letters of PostgreSQL's protocol.
const (
	Authentication       = 'R'
	BackendKeyData       = 'K'
	BindComplete         = '2'
	CloseComplete        = '3'
	CommandComplete      = 'C'
	CopyData             = 'd'
	CopyDone             = 'c'
	CopyInResponse       = 'G'
	CopyOutResponse      = 'H'
	DataRow              = 'D'
	EmptyQueryResponse   = 'I'
	ErrorResponse        = 'E'
	NoData               = 'n'
	NoticeResponse       = 'N'
	ParameterDescription = 't'
	ParameterStatus      = 'S'
	ParseComplete        = '1'
	PortalSuspended      = 's'
	ReadyForQuery        = 'Z'
	RowDescription       = 'T'
)

// RequestKind frames a Request.
const RequestKind = 'q'

// Completes reports whether a kind of message ends a statement's results.
func Completes(kind byte) bool {
	return kind == CommandComplete || kind == EmptyQueryResponse || kind == PortalSuspended
}

// IsRow reports whether a kind of message holds a row, and so counts toward Statement.Seen.
func IsRow(kind byte) bool { return kind == DataRow || kind == CopyData }

const headerSize = 5

// Append adds a message.
func Append(to []byte, kind byte, body []byte) []byte {
	return append(binary.BigEndian.AppendUint32(append(to, kind), uint32(len(body)+4)), body...)
}

// Reader reads messages without holding any whole, which pgproto3 would: one row may have a gigabyte.
type Reader struct {
	in     *bufio.Reader
	header [headerSize]byte
	left   int // of the present message's body
}

// NewReader buffers so many bytes.
func NewReader(r io.Reader, size int) *Reader { return &Reader{in: bufio.NewReaderSize(r, size)} }

// Next passes over the rest of the present message, and returns the kind and the size of the next one's body.
func (r *Reader) Next() (kind byte, size int, _ error) {
	if _, err := r.in.Discard(r.left); err != nil {
		return 0, 0, err
	}
	r.left = 0
	if _, err := io.ReadFull(r.in, r.header[:]); err != nil {
		return 0, 0, err
	}
	length := int32(binary.BigEndian.Uint32(r.header[1:]))
	if length < 4 {
		return 0, 0, errors.New("a message has an impossible length")
	}
	r.left = int(length) - 4
	return r.header[0], r.left, nil
}

// Body returns the start of the present message's body, up to limit bytes.
func (r *Reader) Body(limit int) ([]byte, error) {
	body := make([]byte, min(r.left, limit))
	n, err := io.ReadFull(r.in, body)
	r.left -= n
	return body, err
}

// CopyTo passes the present message on whole. Call it in place of Body.
func (r *Reader) CopyTo(w io.Writer) error {
	_, err := w.Write(r.header[:])
	for err == nil && r.left > 0 {
		if _, err = r.in.Peek(1); err == nil {
			piece, _ := r.in.Peek(min(r.left, r.in.Buffered()))
			_, err = w.Write(piece)
			_, _ = r.in.Discard(len(piece))
			r.left -= len(piece)
		}
	}
	return err
}

// Error is an ErrorResponse.
type Error struct {
	Code, Message, Hint string
	Severity            string   // ERROR if empty
	Others              []string // a server's further fields, each with its letter first
}

// The SQLSTATE codes that hutch gives or looks for.
const (
	CodeConnection     = "08006"
	CodeOutcomeUnknown = "08007"
	CodeProtocol       = "08P01"
	CodeUnsupported    = "0A000"
	CodeInTransaction  = "25001" // the statement cannot run inside one
	CodeReadOnly       = "25006"
	CodeRetry          = "40001"
	CodeRefused        = "42501"
	CodeSyntax         = "42601"
	CodeLimit          = "54000"
)

// Errorf makes an error of hutch's own.
func Errorf(code, format string, args ...any) *Error {
	return &Error{Code: code, Message: "hutch: " + fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s (SQLSTATE %s)", text.Clip(e.Message, 1024), e.Code)
}

// ParseError reads the body of an ErrorResponse, or as much of it as there is.
func ParseError(body []byte) *Error {
	const mostFields = 32
	e := &Error{}
	known := map[byte]*string{'C': &e.Code, 'M': &e.Message, 'H': &e.Hint, 'V': &e.Severity, 'S': new(string)}
	for field := range strings.SplitSeq(string(body), "\x00") {
		if field == "" {
			break
		}
		if into := known[field[0]]; into != nil {
			*into = field[1:]
		} else if len(e.Others) < mostFields {
			e.Others = append(e.Others, field)
		}
	}
	return e
}

// Append adds the error as a message of a kind: ErrorResponse or NoticeResponse.
func (e *Error) Append(to []byte, kind byte) []byte {
	severity := e.Severity
	if severity == "" {
		severity = "ERROR"
	}
	var body []byte
	for _, field := range append([]string{"S" + severity, "V" + severity, "C" + e.Code, "M" + e.Message, "H" + e.Hint}, e.Others...) {
		if field != "H" {
			body = append(append(body, strings.ReplaceAll(field, "\x00", " ")...), 0)
		}
	}
	return Append(to, kind, append(body, 0))
}
