package main

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hutch/hutch/internal/testpeer"
	"github.com/hutch/hutch/scripts/internal/must"
)

// plan upgrades one release by turns with and without a plan, in one VM. Nobody is asked, so a plan's time includes its check and its sending.
func (b *bench) plan() {
	output("scripts/peers.sh")
	owner := &serverOwner{dir: b.Dir}
	defer owner.close()
	cluster := testpeer.RunKubernetes(owner)
	b.freshNode("")
	b.Run("image", "import", must.Get(filepath.Abs(".cache/peers/roots/kubectl")), "kubectl")
	b.Run("secret", "import", "KUBE_TOKEN", "--kubeconfig", cluster.Kubeconfig)
	grants := func(terms string) (lines string) {
		for _, path := range []string{"**", "api/v1/namespaces/default/secrets/**"} {
			lines += fmt.Sprintf("- {read: 'https://kubernetes/%s', api: kubernetes, secret: KUBE_TOKEN}\n", path)
			lines += fmt.Sprintf("- {write: 'https://kubernetes/%s', api: kubernetes, secret: KUBE_TOKEN%s}\n", path, terms)
		}
		return lines
	}
	b.Configure(string(must.Get(os.ReadFile(b.Home()+"/hutch.yaml"))) + "\npolicy:\n" + grants(", approvers: 0"))
	defer b.Configure("")

	const upgrades = 10
	task := "image: kubectl\nmemory: 1GiB\ninputs: [shop]\ngrants:\n" + grants("") + "steps:\n- run: helm install shop ./shop >&2\n"
	for i := range upgrades {
		task += fmt.Sprintf("- {plan: %v, run: 'echo begin; helm upgrade shop ./shop --set image=web:%d >&2'}\n", i%2 == 0, i+2)
	}
	b.Write("plan.yaml", []byte(task+"- run: echo end\n"))
	must.Do(os.CopyFS(b.Dir+"/shop", os.DirFS("e2e/testdata/plans/shop")))

	run := b.Command("run", "plan.yaml")
	lines := bufio.NewScanner(must.Get(run.StdoutPipe()))
	must.Do(run.Start())
	var starts []time.Time
	for lines.Scan() {
		starts = append(starts, time.Now())
	}
	must.Do(run.Wait())
	var times [2][]time.Duration
	for i := range upgrades {
		times[i%2] = append(times[i%2], starts[i+1].Sub(starts[i]))
	}
	b.compare("A rehearsed helm upgrade", median(times[0]), "without a plan", median(times[1]), 2.5)
}

// serverOwner runs the servers that tests use.
type serverOwner struct {
	dir      string
	cleanups []func()
}

func (o *serverOwner) Helper()                {}
func (o *serverOwner) Fatal(args ...any)      { must.Failf("%s", fmt.Sprint(args...)) }
func (o *serverOwner) Cleanup(cleanup func()) { o.cleanups = append(o.cleanups, cleanup) }
func (o *serverOwner) TempDir() string        { return must.Get(os.MkdirTemp(o.dir, "server")) }

func (o *serverOwner) close() {
	for _, cleanup := range slices.Backward(o.cleanups) {
		cleanup()
	}
}
