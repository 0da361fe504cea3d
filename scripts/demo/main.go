// Command demo shows hutch's main job on a real git repository, served on loopback.
package main

import (
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/term"

	"github.com/hutch/hutch/internal/testpeer"
	"github.com/hutch/hutch/scripts/internal/must"
	"github.com/hutch/hutch/scripts/internal/rig"
)

//go:embed task.yaml
var taskFile []byte

func main() { rig.Main(func(r *rig.Rig, _ []string) { demo{r}.run() }) }

type demo struct{ *rig.Rig }

func heading(text string) { fmt.Printf("\n== %s\n", text) }

func (d demo) run() {
	heading("A git server on loopback, which asks for a token")
	token := rand.Text()
	d.shell(`git init -q -b main work && cd work && echo "Welcom to the shop." >README.md && git add . &&
		git -c user.name=demo -c user.email=demo@hutch.invalid commit -qm "Open the shop" && git clone -q --bare . ../served/shop.git`)
	server, ca, err := testpeer.NewTLSServer(testpeer.GitHandler(filepath.Join(d.Dir, "served"), token), "git.test")
	must.Do(err)
	server.StartTLS()
	defer server.Close()
	d.Write("ca.pem", ca)
	d.Write("task.yaml", taskFile)
	d.show("host", "add", "git.test", server.Listener.Addr().String(), "--ca", "ca.pem")
	store := d.Show("$", "secret", "set", "GIT_TOKEN", "--host", "git.test")
	store.Stdin = strings.NewReader(token)
	must.Do(store.Run())

	heading("The task: task.yaml")
	fmt.Print(string(taskFile))
	heading("It runs in a VM with no network card and no token. Its push waits for you")
	pushed := d.runTask()

	heading("The repository now")
	history := d.shell("git -C served/shop.git log --oneline && git -C served/shop.git show HEAD:README.md")
	fmt.Println(history)
	if strings.Contains(history, "Welcome to the shop.") != pushed {
		must.Failf("the repository does not agree with the task (pushed: %v)", pushed)
	}
	heading("The audit log, which stayed on the host")
	d.show("audit")
	d.show("audit", "verify")
}

// runTask reports whether the push went through. A push that fails is an error, unless the person has denied it.
func (d demo) runTask() (pushed bool) {
	run := d.Show("$", "run", "task.yaml")
	if term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stderr.Fd())) {
		run.Stdin = os.Stdin
		err := run.Run()
		if err != nil && d.proposal("denied") != "" {
			return false
		}
		must.Do(err)
		return true
	}
	ended := make(chan error, 1)
	go func() { ended <- run.Run() }()
	var id string
	rig.Await(func() bool {
		if len(ended) > 0 {
			must.Do(errors.Join(errors.New("the task ended before it pushed"), <-ended))
		}
		id = d.proposal("pending")
		return id != ""
	})
	heading("There is no terminal to ask on, so the demo looks and approves")
	d.show("proposals", id)
	d.show("approve", id)
	must.Do(<-ended)
	return true
}

// proposal returns the id of the first proposal if that is in the given state, and otherwise "".
func (d demo) proposal(state string) string {
	var proposals []struct{ ID, State string }
	if must.Catch(func() { d.JSON(&proposals, "proposals", "--all") }) == nil && len(proposals) > 0 && proposals[0].State == state {
		return proposals[0].ID
	}
	return ""
}

func (d demo) show(args ...string) { must.Do(d.Show("$", args...).Run()) }

func (d demo) shell(script string) string {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = d.Dir, append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull)
	return must.Get(rig.Output(cmd))
}
