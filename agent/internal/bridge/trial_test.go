package bridge_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"testing"

	"github.com/hutch/hutch/agent/internal/bridge"
	"github.com/hutch/hutch/agent/internal/node/nodetest"
	"github.com/hutch/hutch/internal/config"
)

func TestAStartRollsBackAConfigOnTrial(t *testing.T) {
	const before, after = "name: before\n", "name: after\n"
	change, _ := json.Marshal(config.Change{Keys: []string{"name"}, Before: []byte(before), After: []byte(after)})
	for name, c := range map[string]struct {
		head       string
		rolledBack bool
	}{
		"as the first release wrote it": {`{`, true},
		"with its version":              {`{"format": 1,`, true},
		"from a later release":          {`{"format": 2,`, false},
		"damaged":                       {`{{`, false},
	} {
		t.Run(name, func(t *testing.T) {
			n := nodetest.New(t, "")
			file := n.Home.Path("trial.json")
			n.Must(os.WriteFile(n.Home.Config(), []byte(after), 0o600))
			n.Must(os.WriteFile(file, fmt.Appendf(nil, `%s "command": "c1", "version": 2, "config": %s}`, c.head, change), 0o600))
			bridge.Start(t.Context(), n.Parts, "test").Stop()
			_, err := os.Stat(file)
			if got := n.Config.OrDefault().Name; (got == "before") != c.rolledBack || errors.Is(err, fs.ErrNotExist) != c.rolledBack {
				t.Errorf("the node is named %q, and trial.json: %v", got, err)
			}
		})
	}
}
