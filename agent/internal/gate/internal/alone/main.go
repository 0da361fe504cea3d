// Command alone runs the gate with no VM, for the benchmarks.
//
//	alone serve HOME    serves a task with hutch.yaml's policy as its grants, on a channel at descriptor 3
//	alone judge COUNT   prints the nanoseconds of a verdict under so many grants
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/hutch/hutch/agent/internal/gate"
	"github.com/hutch/hutch/agent/internal/secret"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/vm/channel"
)

func main() {
	if os.Args[1] == "judge" {
		judge(must(strconv.Atoi(os.Args[2])))
	} else {
		serve(os.Args[2])
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

type host struct{ task *gate.Task }

func (h host) Task() *gate.Task                       { return h.task }
func (host) Refused(api.Refusal)                      {}
func (host) Checkpoint(context.Context, string) error { return errors.New("there is no VM") }

// serve prints how many records the log has at the end.
func serve(home string) {
	file := config.NewFile(filepath.Join(home, "hutch.yaml"))
	g := &gate.Gate{
		Config: file.Current, Secrets: must(secret.Open(filepath.Join(home, "secrets.json"))),
		DB: must(audit.Open(must(store.Open(filepath.Join(home, "hutch.db"))), home, "bench")),
	}
	grants := must(grant.Compile(must(file.Current()).Ceiling().Rules()))
	session := g.Open(host{&gate.Task{ID: store.NewID(), Grants: grants}}, gate.Ledger{})
	port := must(net.FileConn(os.NewFile(3, "channel")))
	<-must(channel.Connect(context.Background(), port, 256, session.Serve)).Context().Done()
	session.Close()
	fmt.Println(must(g.DB.Seal()).Size)
}

// judge puts all the grants on one host, which is the hard case, and makes them the policy too.
func judge(count int) {
	var rules []grant.Rule
	var requests []*grant.Request
	for i := range count {
		repository := fmt.Sprintf("https://api.test/repos/acme/shop-%d", i/2)
		rule, method := grant.Rule{Read: repository + "/**", Secret: "TOKEN"}, "GET"
		if i%2 == 1 {
			rule, method = grant.Rule{Write: "POST " + repository + "/issues/*", Secret: "TOKEN"}, "POST"
		}
		rules, requests = append(rules, rule), append(requests, must(grant.Canonical(method, repository+"/issues/1", nil)))
	}
	const rounds = 100_000
	set, began := must(grant.Compile(rules)), time.Now()
	for i := range rounds {
		if v := grant.Judge(set, set, requests[i%count]); v.Class == grant.Deny {
			log.Fatal(v.Reason)
		}
	}
	fmt.Println(time.Since(began).Nanoseconds() / rounds)
}
