package httpapi

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/store"
)

func serve(t *testing.T, frame Frame, handle func(*Call) (any, error)) (reply *http.Response, body string, err error) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := frame.Begin(w, r)
		c.Finish(handle(c))
	}))
	defer server.Close()
	reply, err = server.Client().Get(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	content, err := io.ReadAll(reply.Body)
	return reply, string(content), err
}

func TestAnswersAndErrors(t *testing.T) {
	explain := func(error) (int, api.Error) { return 409, api.Error{Message: "explained", Code: "c"} }
	for _, row := range []struct {
		frame  Frame
		answer any
		err    error
		want   string
	}{
		{Frame{}, []int{1}, nil, "200 [1]\n"},
		{Frame{}, nil, nil, "200 "},
		{Frame{Empty: struct{}{}}, nil, nil, "200 {}\n"},
		{Frame{}, []int{1}, errors.New("broken"), `503 {"error":"broken"}` + "\n"},
		{Frame{}, nil, store.ErrNotFound, `404 {"error":"not found"}` + "\n"},
		{Frame{Duplex: true}, nil, fmt.Errorf("%w: why", Errorf(403, "no")), `403 {"error":"no: why"}` + "\n"},
		{Frame{Explain: explain}, nil, store.ErrNotFound, `409 {"error":"explained","code":"c"}` + "\n"},
	} {
		reply, body, err := serve(t, row.frame, func(*Call) (any, error) { return row.answer, row.err })
		if got := fmt.Sprint(reply.StatusCode, " ", body); got != row.want || err != nil {
			t.Errorf("got %q, %v; want %q", got, err, row.want)
		}
	}
}

func TestAStreamThatFailsCannotPassForWhole(t *testing.T) {
	failing := func(c *Call) (any, error) {
		_, _ = io.WriteString(c, "half")
		return nil, errors.New("the disk failed")
	}
	reply, body, err := serve(t, Frame{}, failing)
	if trailer := reply.Trailer.Get(api.ErrorTrailer); body != "half" || trailer != "the disk failed" || err != nil {
		t.Errorf("got %q with the trailer %q, and %v", body, trailer, err)
	}
	if _, _, err := serve(t, Frame{Abort: true}, failing); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a browser's read ended with %v", err)
	}
}
