package guest

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/hutch/hutch/vm/channel"
)

// callSelf calls self.hutch, and calls again where a restore of the VM has cut the request or its answer off.
func callSelf(method, route string, send func(io.Writer) error, receive func(io.Reader) error) (err error) {
	const tries = 3
	for range tries {
		var again bool
		if again, err = callSelfOnce(method, route, send, receive); !again {
			break
		}
	}
	return err
}

func callSelfOnce(method, route string, send func(io.Writer) error, receive func(io.Reader) error) (again bool, err error) {
	request, err := http.NewRequest(method, "http://"+channel.SelfHost+route, nil)
	if err != nil {
		return false, err
	}
	if send != nil {
		body, pipe := io.Pipe()
		request.Body = body
		go func() { pipe.CloseWithError(send(pipe)) }()
	}
	reply, err := nodeClient.Do(request)
	if err != nil {
		return false, cmp.Or(errors.Unwrap(err), err)
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return reply.StatusCode == http.StatusBadGateway, errors.New(strings.TrimPrefix(refusalMessage(reply), "hutch: "))
	}
	err = receive(reply.Body)
	return errors.Is(err, io.ErrUnexpectedEOF) && method == http.MethodGet, err
}

func decodeInto(value any) func(io.Reader) error {
	return func(body io.Reader) error { return json.NewDecoder(body).Decode(value) }
}

func discardBody(io.Reader) error { return nil }

// copyOnce copies a reply's body. When a call is repeated, it skips the bytes that an earlier try has copied.
func copyOnce(to io.Writer) func(io.Reader) error {
	var copied int64
	return func(body io.Reader) error {
		if _, err := io.CopyN(io.Discard, body, copied); err != nil {
			return err
		}
		n, err := io.Copy(to, body)
		copied += n
		return err
	}
}
