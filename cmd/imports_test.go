package cmd_test

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const (
	module    = "github.com/hutch/hutch/"
	databases = `go\.etcd\.io/bbolt|database/sql$|` + pgDriver
	// pgDriver is all of pgx but its codec for messages, which is small.
	pgDriver = `github\.com/jackc/(pgx/v5(/(pgconn|pgtype|pgxpool|stdlib)|$)|puddle|pgpass|pgservice)`
	mqtt     = `github\.com/eclipse/paho|internal/mqtt$`
	engines  = `agent/internal/|sync/(link|hub|operator)|internal/(audit|store)$|vm/(qemu|incus|guest)$|accel$|filippo\.io/age`
	inputs   = `(os|net|syscall|log|io/fs|io/ioutil|net/http|crypto/tls|path/filepath)$|(os|log)/|golang\.org/x/sys`
)

// Each pattern matches the start of an import path, without this module's name.
var rules = []struct {
	name, packages, forbidden string
	direct                    bool // the rule is not about what the imports import in turn
}{
	{name: "a client links no engine", packages: `internal/api$|agent/client$`, forbidden: databases + "|" + mqtt + "|" + engines},
	{name: "a verdict does no I/O", packages: `internal/(grant|protocol|schema)$|agent/internal/power$`, forbidden: inputs, direct: true},
	{name: "a verdict uses no engine", packages: `internal/(grant|protocol|schema)$|agent/internal/power$`, forbidden: databases + "|" + mqtt + "|" + engines},
	{name: "the other trees know nothing of the agent", packages: `(vm|accel|boards|sync|internal)(/|$)|cmd/hutch-(guest|infer|hub)$`, forbidden: `agent/`},
	{name: "a VM needs no database", packages: `vm(/|$)|cmd/hutch-guest$`, forbidden: databases},
	{name: "the node knows nothing of the fleet", packages: `agent/internal/(node|runner|gate)$`, forbidden: `sync/`},
	{name: "the API knows the fleet through the bridge", packages: `agent/internal/(server|nodeconsole|daemon)$`, forbidden: `sync/`, direct: true},
	{name: "only the bridge knows both sides", packages: `agent/(cli|internal/doctor)$`, forbidden: `agent/internal/node$`, direct: true},
	{name: "the node links no hub and no MCP", packages: `cmd/hutch$`, forbidden: `sync/hub|github\.com/modelcontextprotocol/|` + pgDriver},
	{name: "no program uses the scripts' helpers", packages: `cmd/|agent/client$`, forbidden: `scripts/`},
	{name: "a task runs nowhere but in a VM", packages: `cmd/|agent/client$`, forbidden: `vm/vmtest$`},
}

func TestImportRules(t *testing.T) {
	listing, err := exec.Command("go", "list", "-f", `{{.ImportPath}};{{join .Imports " "}};{{join .Deps " "}}`, "../...").Output()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	packages := strings.NewReplacer(module, "", "sync/atomic", "atomic").Replace(string(listing)) // that one is not our sync/
	for _, rule := range rules {
		t.Run(rule.name, func(t *testing.T) {
			covers, forbids := regexp.MustCompile("^("+rule.packages+")"), regexp.MustCompile("^("+rule.forbidden+")")
			var covered, forbiddenExists bool
			for line := range strings.Lines(packages) {
				fields := strings.Split(line, ";")
				name, imports := fields[0], strings.Fields(fields[2])
				forbiddenExists = forbiddenExists || forbids.MatchString(name) || slices.ContainsFunc(imports, forbids.MatchString)
				if !covers.MatchString(name) {
					continue
				}
				covered = true
				if rule.direct {
					imports = strings.Fields(fields[1])
				}
				for _, path := range imports {
					if forbids.MatchString(path) {
						t.Errorf("%s imports %s", name, path)
					}
				}
			}
			if !covered || !forbiddenExists {
				t.Error("the rule no longer matches any package: has one been renamed?")
			}
		})
	}
}
