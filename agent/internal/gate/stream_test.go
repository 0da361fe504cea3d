package gate

import (
	"bufio"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/hutch/hutch/internal/api"
)

func TestEachEventArrivesAtOnceAndAnAbortIsAnError(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol func(*httptest.Server)) {
		n := newNode(t)
		events := make(chan string)
		n.https("a.test", func(w http.ResponseWriter, r *http.Request) {
			for event := ""; event != "abort"; {
				flush(w, event)
				select {
				case event = <-events:
				case <-r.Context().Done():
					return
				}
			}
			panic(http.ErrAbortHandler)
		}, protocol)
		n.bind(api.Binding{Host: "a.test"})
		g := n.run("read: https://a.test/** + secret: TOKEN", "write: https://a.test/** + secret: TOKEN")
		n.configure(policy("read: https://a.test/** + secret: TOKEN", "write: https://a.test/** + secret: TOKEN + approvers: 0"))
		for _, method := range []string{"GET", "POST"} {
			reply := g.start(method+" https://a.test/", "").head()
			body := bufio.NewReader(reply.Body)
			for _, event := range []string{"data: 1\n", "data: 2\n"} {
				events <- event
				equal(t, method, lineFrom(body), event)
			}
			events <- "abort"
			contains(t, lineFrom(body), "error: ")
			reply.Body.Close()
		}
	})
}

func TestAShortBodyIsAnError(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol func(*httptest.Server)) {
		n := newNode(t)
		n.https("a.test", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "100")
			flush(w, "short")
		}, protocol)
		if reply := n.run("read: https://a.test/**").do("GET https://a.test/", ""); reply.cut == nil {
			t.Errorf("%q was taken for a whole body", reply.body)
		}
	})
}

func TestHeadersDoNotWaitForTheBody(t *testing.T) {
	n := newNode(t)
	left := make(chan struct{})
	n.https("a.test", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", "100000")
		flush(w, "")
		<-r.Context().Done()
		close(left)
	})
	request := n.run("read: https://a.test/**").start("GET https://a.test/", "")
	reply := request.head()
	equal(t, "length", reply.ContentLength, 100000)
	request.Close()
	reply.Body.Close()
	receive(t, left) // a client that leaves ends the upstream's request
}

func TestRequestBodiesStream(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol func(*httptest.Server)) {
		n := newNode(t)
		arrived := make(chan string, 3)
		n.https("a.test", func(w http.ResponseWriter, r *http.Request) {
			body := bufio.NewReader(r.Body)
			for range 3 {
				arrived <- lineFrom(body)
			}
			flush(w, "done")
		}, protocol)
		request := n.run("read: POST https://a.test/ask").start("POST https://a.test/ask", "", "Transfer-Encoding: chunked", asJSON)
		for _, line := range []string{"one\n", "two\n"} {
			must(io.WriteString(request, "4\r\n"+line+"\r\n"))
			equal(t, "line", receive(t, arrived), line)
		}
		must(io.WriteString(request, "0\r\n\r\n"))
		request.answer().is(200, "done")
	})
}

func TestTrailersAndEmptyRepliesPass(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol func(*httptest.Server)) {
		n := newNode(t)
		n.https("a.test", func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/none":
				w.WriteHeader(http.StatusNoContent)
			case "/size":
				w.Header().Set("Content-Length", "42")
			default:
				w.Header().Set("Trailer", "Grpc-Status")
				flush(w, "body")
				w.Header().Set("Grpc-Status", "0")
				w.Header().Set(http.TrailerPrefix+"Unannounced", "1")
			}
		}, protocol)
		grants := []string{"read: https://a.test/**", "write: https://a.test/** + approvers: 0"}
		n.configure(policy(grants...))
		g := n.run(grants...)
		for _, method := range []string{"GET", "POST"} {
			trailer := g.do(method+" https://a.test/", "").is(200, "body").trailer
			equal(t, method+" trailers", trailer.Get("Grpc-Status")+trailer.Get("Unannounced"), "01")
			g.do(method+" https://a.test/none", "").is(204)
		}
		equal(t, "HEAD", g.do("HEAD https://a.test/size", "").header.Get("Content-Length"), "42")
	})
}
