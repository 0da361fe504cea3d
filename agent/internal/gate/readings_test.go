package gate

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"path"
	"regexp"
	"strings"
	"testing"
	"time"
)

var readingGrants = []string{
	"read: http://a.test/pub/**", "deny: http://a.test/pub/secret/**", "read: http://a.test/one/*/info", "read: http://a.test/find?scope=public",
}

// withinGrants says, without the gate's own code, what readingGrants mean. It is
// given what a server has understood: method, host, the parameter scope, and path.
func withinGrants(understood string) bool {
	matches := func(pattern string) bool { return regexp.MustCompile(`(?s)^` + pattern + `$`).MatchString(understood) }
	return matches(`(GET|OPTIONS) a\.test (\[[^\]]*\] (/pub(/.*)?|/one/[^/]+/info)|\[public\] /find)`) && !matches(`\S+ \S+ \[[^\]]*\] /pub/secret(/.*)?`)
}

func tellUnderstood(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintf(w, "%s %s [%s] %s", r.Method, r.Host, r.URL.Query().Get("scope"), path.Clean(r.URL.Path))
}

// awkwardRequest starts inside a grant, and goes on with what servers read in different ways.
func awkwardRequest(random *rand.Rand) (method, target string, header []string) {
	pick := func(most int, choices string) (picked string) {
		for pieces := strings.Fields(choices); most > 0 && random.IntN(5) > 0; most-- {
			picked += pieces[random.IntN(len(pieces))]
		}
		return picked
	}
	const inPath = `/ / / / a secret secret Secret %73ecret info . .. .. %2e %2e%2e %252e %2f %2F %252f %5c \ ; ;a %3b %3f %23 %20 %09 %0a %00 %25 + é %c0%ae`
	target = pick(6, inPath)
	switch random.IntN(4) {
	case 0:
		target = "/one/" + target + "/info"
	case 1:
		target = "/find?" + pick(4, `scope=public& scope=public& scope=all& SCOPE=all& %73cope=all& scope=public; a=b& a; scope& & ? %26 #`)
	default:
		target = "/pub/" + target
	}
	headers := []string{"Host: b.test", "X-Original-URL: /secret", "X-Forwarded-Host: b.test", "Connection: Host", "Accept: */*"}
	return []string{"GET", "GET", "get", "OPTIONS", "POST"}[random.IntN(5)], target, []string{headers[random.IntN(len(headers))]}
}

// checkReadings sends the same requests through the gate and past it. The server answers with what it has understood.
func checkReadings(n *node, server string) {
	const tries = 5000
	n.list("a.test", server, "")
	g, random := n.run(readingGrants...), rand.New(rand.NewPCG(1, 0))
	var allowed, strayed int
	for i := range tries {
		method, target, header := awkwardRequest(random)
		if reply := g.do(method+" http://a.test"+target, "", header...); reply.status == http.StatusOK {
			allowed++
			if !withinGrants(reply.body) {
				n.t.Fatalf("%s %s with %q was allowed, and understood as %q", method, target, header, reply.body)
			}
		}
		if i < tries/10 && strings.HasPrefix(target, "/pub/") && !strings.HasPrefix(target, "/pub/secret") {
			if understood := askDirectly(server, target); understood != "" && !withinGrants(understood) {
				strayed++
			}
		}
	}
	n.t.Logf("%d of %d requests were allowed; a check by prefix would have let %d of the first %d stray", allowed, tries, strayed, tries/10)
	if allowed < tries/10 || strayed == 0 {
		n.t.Error("the requests do not put the gate to the test")
	}
}

func askDirectly(server, target string) (understood string) {
	conn := must(net.Dial("tcp", server))
	defer conn.Close()
	check(conn.SetDeadline(time.Now().Add(hangTimeout)))
	must(io.WriteString(conn, wire("GET "+target, "", "Host: a.test")))
	reply := must(http.ReadResponse(bufio.NewReader(conn), nil))
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return ""
	}
	return string(must(io.ReadAll(reply.Body)))
}

func TestGoReadsNoAllowedRequestAsOutsideItsGrant(t *testing.T) {
	if testing.Short() {
		t.Skip("takes several seconds")
	}
	n := newNode(t)
	checkReadings(n, n.plain(tellUnderstood).address)
}
