package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/hutch/hutch/scripts/internal/rig"
)

func init() { parts = append(parts, part{"console", (*bench).console}) }

// console times what each page asks of a hub with 1,000 nodes and a million audit records.
func (b *bench) console() error {
	const target = 200 * time.Millisecond
	hub := &rig.Rig{Binary: b.Binary, Dir: b.Dir + "/console"}
	silent, err := net.Listen("tcp", "127.0.0.1:0") // the hub is filled directly, and needs no broker
	if err := errors.Join(err, os.Mkdir(hub.Dir, 0o700)); err != nil {
		return err
	}
	defer silent.Close()
	defer os.RemoveAll(hub.Dir)
	if _, err := rig.Output(exec.Command("go", "run", "./sync/hub/internal/fillhub",
		"-home", hub.Home()+"/hub", "-broker", "mqtt://"+silent.Addr().String(), "-nodes", "1000", "-records", "1000000")); err != nil {
		return err
	}
	serve := hub.Command("hub", "serve", "--listen", "127.0.0.1:0")
	if err := serve.Start(); err != nil {
		return err
	}
	defer func() { _ = errors.Join(serve.Process.Signal(syscall.SIGTERM), serve.Wait()) }()
	tab, err := pairWith(hub)
	if err != nil {
		return err
	}
	var open struct {
		Items []struct{ ID, Task, Node string }
	}
	if err := tab.get("api/proposals", &open); err != nil || len(open.Items) == 0 {
		return errors.Join(errors.New("the hub lists no proposal"), err)
	}
	p := open.Items[0]
	static, err := tab.time("app.js")
	if err != nil {
		return err
	}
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
		took, err := tab.time(page[1:]...)
		if err != nil {
			return err
		}
		b.report("Console: "+page[0], ms(took), fmt.Sprintf("a static file: %.1f ms", static.Seconds()*1000), "< "+ms(target), took < target)
	}
	return nil
}

// tab asks as a paired browser does.
type tab struct {
	client      http.Client
	site, proof string
}

func pairWith(hub *rig.Rig) (*tab, error) {
	var link struct{ URL string }
	var err error
	for tries := 0; tries < 150 && link.URL == ""; tries++ {
		time.Sleep(200 * time.Millisecond) // until the hub has started
		err = hub.JSON(&link, "console", "--hub")
	}
	if err != nil {
		return nil, err
	}
	site, token, _ := strings.Cut(link.URL, "#/pair?token=")
	t := &tab{site: site}
	t.client.Jar, _ = cookiejar.New(nil)
	reply, err := t.client.Post(site+"api/pair", "application/json", strings.NewReader(`{"token": "`+token+`"}`))
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	var paired struct{ Proof string }
	err = json.NewDecoder(reply.Body).Decode(&paired)
	t.proof = paired.Proof
	return t, err
}

func (t *tab) get(path string, into any) error {
	request, err := http.NewRequest(http.MethodGet, t.site+path, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Hutch-Proof", t.proof)
	reply, err := t.client.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	switch {
	case reply.StatusCode != http.StatusOK:
		return fmt.Errorf("%s: %s: %s", path, reply.Status, body)
	case err != nil || into == nil:
		return err
	}
	return json.Unmarshal(body, into)
}

// time is the median for some requests, one after another.
func (t *tab) time(paths ...string) (time.Duration, error) {
	var times []time.Duration
	for range 7 {
		started := time.Now()
		for _, path := range paths {
			if err := t.get(path, nil); err != nil {
				return 0, err
			}
		}
		times = append(times, time.Since(started))
	}
	return median(times), nil
}
