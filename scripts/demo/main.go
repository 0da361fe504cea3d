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
	"github.com/hutch/hutch/scripts/internal/rig"
)

//go:embed task.yaml
var taskFile []byte

func main() { rig.Main(func(r *rig.Rig, _ []string) error { return demo{r}.run() }) }

type demo struct{ *rig.Rig }

func heading(text string) { fmt.Printf("\n== %s\n", text) }

func (d demo) run() error {
	heading("A git server on loopback, which asks for a token")
	token := rand.Text()
	if _, err := d.shell(`git init -q -b main work && cd work && echo "Welcom to the shop." >README.md && git add . &&
		git -c user.name=demo -c user.email=demo@hutch.invalid commit -qm "Open the shop" && git clone -q --bare . ../served/shop.git`); err != nil {
		return err
	}
	server, ca, err := testpeer.NewTLSServer(testpeer.GitHandler(filepath.Join(d.Dir, "served"), token), "git.test")
	if err != nil {
		return err
	}
	server.StartTLS()
	defer server.Close()
	if err := errors.Join(os.WriteFile(d.Dir+"/ca.pem", ca, 0o600), os.WriteFile(d.Dir+"/task.yaml", taskFile, 0o600)); err != nil {
		return err
	}
	if err := d.show("host", "add", "git.test", server.Listener.Addr().String(), "--ca", "ca.pem").Run(); err != nil {
		return err
	}
	store := d.show("secret", "set", "GIT_TOKEN", "--host", "git.test")
	store.Stdin = strings.NewReader(token)
	if err := store.Run(); err != nil {
		return err
	}

	heading("The task: task.yaml")
	fmt.Print(string(taskFile))
	heading("It runs in a VM with no network card and no token. Its push waits for you")
	pushed, err := d.runTask()
	if err != nil {
		return err
	}

	heading("The repository now")
	history, err := d.shell("git -C served/shop.git log --oneline && git -C served/shop.git show HEAD:README.md")
	fmt.Println(history)
	if err != nil {
		return err
	}
	if strings.Contains(history, "Welcome to the shop.") != pushed {
		return fmt.Errorf("the repository does not agree with the task (pushed: %v)", pushed)
	}
	heading("The audit log, which stayed on the host")
	if err := d.show("audit").Run(); err != nil {
		return err
	}
	return d.show("audit", "verify").Run()
}

// runTask reports whether the push went through. Only a person's "no" excuses it.
func (d demo) runTask() (pushed bool, err error) {
	run := d.show("run", "task.yaml")
	if term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stderr.Fd())) {
		run.Stdin = os.Stdin
		if err = run.Run(); err != nil && d.proposal("denied") != "" {
			return false, nil
		}
		return err == nil, err
	}
	ended := make(chan error, 1)
	go func() { ended <- run.Run() }()
	var id string
	if err := rig.Await(func() (bool, error) {
		if len(ended) > 0 {
			return false, errors.Join(errors.New("the task ended before it pushed"), <-ended)
		}
		id = d.proposal("pending")
		return id != "", nil
	}); err != nil {
		return false, err
	}
	heading("There is no terminal to ask on, so the demo looks and approves")
	if err := errors.Join(d.show("proposals", id).Run(), d.show("approve", id).Run()); err != nil {
		return false, err
	}
	return true, <-ended
}

func (d demo) proposal(state string) string {
	var proposals []struct{ ID, State string }
	if d.JSON(&proposals, "proposals", "--all") == nil && len(proposals) > 0 && proposals[0].State == state {
		return proposals[0].ID
	}
	return ""
}

// show prints a command as if it were typed, and returns it.
func (d demo) show(args ...string) *exec.Cmd {
	fmt.Println("$ hutch", strings.Join(args, " "))
	cmd := d.Command(args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd
}

func (d demo) shell(script string) (string, error) {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = d.Dir, append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull)
	return rig.Output(cmd)
}
