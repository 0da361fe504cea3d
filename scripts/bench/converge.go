package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/testpeer"
	"github.com/hutch/hutch/scripts/internal/must"
	"github.com/hutch/hutch/scripts/internal/rig"
)

// writeGreenhouse gives the admin a copy of examples/greenhouse that suits this machine: it has no rollout, and no power limits.
func writeGreenhouse(admin *rig.Fleet, every string) {
	models := filepath.Dir(must.Get(testpeer.OCRModels()).Detector)
	ours := strings.NewReplacer("/srv/camera", admin.Dir, "env: FARM_MQTT", "file: password", "power:", "#", "rollout:", "#",
		"../../.cache/onnx/models", models, "every: 15m", "every: "+every)
	for _, name := range []string{"deployment.yaml", "task.yaml", "look.sh"} {
		admin.Write(name, []byte(ours.Replace(string(must.Get(os.ReadFile("examples/greenhouse/"+name))))))
	}
	admin.Write("meter.jpg", must.Get(testpeer.Picture("SOIL MOISTURE", "41%")))
	admin.Write("password", []byte("never sent"))
}

// converge times blank nodes from hutch join until the hub shows the greenhouse on them, beside pushes of its models to other blank nodes.
func (b *bench) converge(f *rig.Fleet) {
	const nodes = 3
	models := must.Get(testpeer.OCRModels())
	writeGreenhouse(f, "15m")
	f.Run("fleet", "deploy", "deployment.yaml")
	watch := f.Command("fleet", "deploy", "deployment.yaml", "--watch")
	must.Do(watch.Start())
	defer func() { _, _ = watch.Process.Kill(), watch.Wait() }()

	var ours, transfers []time.Duration
	for i := range nodes {
		name := fmt.Sprint("pushed-", i)
		peer := f.Member(name, "", f.Broker.URL(), "--allow", "push")
		transfers = append(transfers, timed(func() {
			f.Run("fleet", "push", "model", "lines", models.Detector, "--node", name)
			f.Run("fleet", "push", "model", "ocr", models.Recogniser, "--labels", models.Keys, "--detector", "lines", "--node", name)
		}))
		must.Do(peer.Stop())

		name = fmt.Sprint("deployed-", i)
		n, token := f.Node(name), f.Run("hub", "invite", name, "--label", "job=greenhouse")
		n.Configure("")
		n.Start()
		ours = append(ours, timed(func() {
			n.Run("join", token, "--allow", "apply")
			rig.Await(func() bool {
				var d struct{ Converged int }
				f.JSON(&d, "fleet", "deployments", "greenhouse")
				return d.Converged > i
			})
		}))
		must.Do(n.Stop())
	}
	added := median(ours) - median(transfers)
	b.report("A new node converges, beyond its transfers", fmt.Sprintf("%s (%s in all)", ms(added), ms(median(ours))),
		"fleet push of its models: "+ms(median(transfers)), "<= 5 s", added <= 5*time.Second)
}
