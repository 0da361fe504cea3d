package main

import (
	"bufio"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/hutch/hutch/scripts/internal/must"
)

var (
	//go:embed sdk_driver.py
	pythonDriver string
	//go:embed sdk_driver.mjs
	nodeDriver string
)

// sdk uses what scripts/sdk-install.sh has installed.
func (b *bench) sdk() {
	installed := must.Get(filepath.Abs(".cache/sdk"))
	b.commandsThrough("the Python SDK", exec.Command(installed+"/python/bin/python", "-c", pythonDriver))
	node := exec.Command("node", "--input-type=module", "-e", nodeDriver)
	node.Dir = installed + "/npm"
	b.commandsThrough("the TypeScript SDK", node)
}

// commandsThrough runs the same command in the same VM through a driver and through hutch exec, by turns.
func (b *bench) commandsThrough(name string, driver *exec.Cmd) {
	driver.Env, driver.Stderr = append(b.Command().Env, "PATH="+filepath.Dir(b.Binary)+":"+os.Getenv("PATH")), os.Stderr
	commands, printed := must.Get(driver.StdinPipe()), bufio.NewReader(must.Get(driver.StdoutPipe()))
	must.Do(driver.Start())
	defer commands.Close()
	nextLine := func() string { return strings.TrimSpace(must.Get(printed.ReadString('\n'))) }
	sandbox := nextLine()
	var ours, peer []time.Duration
	for i := range 41 {
		command, ourOutput, peerOutput := fmt.Sprint("echo ", i), "", ""
		ours = append(ours, timed(func() {
			must.Get(fmt.Fprintln(commands, command))
			ourOutput = nextLine()
		}))
		peer = append(peer, timed(func() { peerOutput = b.Run("exec", sandbox, "--", "/bin/sh", "-c", command) }))
		if ourOutput != fmt.Sprint(i) || peerOutput != ourOutput {
			must.Failf("%s printed %q through %s and %q through exec", command, ourOutput, name, peerOutput)
		}
	}
	must.Do(commands.Close())
	must.Do(driver.Wait())
	b.compare("A command through "+name, median(ours), "hutch exec", median(peer), 1.1)
}
