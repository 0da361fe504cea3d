package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"os"
	"strings"
	"time"

	"github.com/hutch/hutch/scripts/internal/must"
	"github.com/hutch/hutch/scripts/internal/rig"
)

// console times what each page asks of a hub with 1,000 nodes and a million audit records.
func (b *bench) console() {
	const target = 200 * time.Millisecond
	silent := must.Get(net.Listen("tcp", "127.0.0.1:0")) // the hub is filled directly, and needs no broker
	defer silent.Close()
	hub := b.Hub()
	defer os.RemoveAll(hub.Dir)
	output("go", "run", "./sync/hub/internal/fillhub",
		"-home", hub.Home()+"/hub", "-broker", "mqtt://"+silent.Addr().String(), "-nodes", "1000", "-records", "1000000")
	hub.Launch()
	defer func() { _ = hub.Stop() }()
	tab := pairWith(hub)
	var open struct {
		Items []struct{ ID, Task, Node string }
	}
	must.Do(json.Unmarshal(tab.get("api/proposals"), &open))
	if len(open.Items) == 0 {
		must.Failf("the hub lists no proposal")
	}
	p, static := open.Items[0], tab.time("app.js")
	for _, page := range [][]string{
		{"inbox", "api/changes", "api/proposals", "api/proposal?node=" + p.Node + "&id=" + p.ID},
		{"tasks", "api/tasks?all=1"},
		{"a task", "api/task?node=" + p.Node + "&id=" + p.Task},
		{"nodes", "api/nodes"},
		{"nodes, searched", "api/nodes?search=site-7"},
		{"a node", "api/node?node=" + p.Node},
		{"audit log", "api/verification", "api/audit"},
		{"audit log, its oldest page", "api/verification", "api/audit?after=51"},
		{"audit log, one node's writes", "api/verification?node=" + p.Node, "api/audit?verdict=write&node=" + p.Node},
		{"audit log, a filter with no match", "api/verification", "api/audit?text=nothing-has-this"},
		{"/metrics", "metrics"},
	} {
		took := tab.time(page[1:]...)
		b.report("Console: "+page[0], ms(took), fmt.Sprintf("a static file: %.1f ms", static.Seconds()*1000), "< "+ms(target), took < target)
	}
}

// tab asks as a paired browser does.
type tab struct {
	client      http.Client
	site, proof string
}

func pairWith(hub *rig.Server) *tab {
	var link struct{ URL string }
	var err error
	for tries := 0; tries < 150 && link.URL == ""; tries++ {
		time.Sleep(200 * time.Millisecond) // until the hub has started
		err = must.Catch(func() { hub.JSON(&link, "console", "--hub") })
	}
	must.Do(err)
	site, token, _ := strings.Cut(link.URL, "#/pair?token=")
	client := http.Client{Jar: must.Get(cookiejar.New(nil))}
	reply := must.Get(client.Post(site+"api/pair", "application/json", strings.NewReader(`{"token": "`+token+`"}`)))
	defer reply.Body.Close()
	var paired struct{ Proof string }
	must.Do(json.NewDecoder(reply.Body).Decode(&paired))
	return &tab{client, site, paired.Proof}
}

func (t *tab) get(path string) []byte {
	request := must.Get(http.NewRequest(http.MethodGet, t.site+path, nil))
	request.Header.Set("Hutch-Proof", t.proof)
	reply := must.Get(t.client.Do(request))
	defer reply.Body.Close()
	body := must.Get(io.ReadAll(reply.Body))
	if reply.StatusCode != http.StatusOK {
		must.Failf("%s: %s: %s", path, reply.Status, body)
	}
	return body
}

// time is the median for some requests, one after another.
func (t *tab) time(paths ...string) time.Duration {
	return medianOf(7, func() time.Duration {
		began := time.Now()
		for _, path := range paths {
			t.get(path)
		}
		return time.Since(began)
	})
}
