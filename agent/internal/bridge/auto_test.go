package bridge_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hutch/hutch/agent/internal/deployfile"
)

func TestADeploymentBringsBoundsAsTheyWereWritten(t *testing.T) {
	s := newSite(t)
	b := s.board("farm-1", "job=shop")
	const file = `name: shop
select: {job: shop}
config:
  policy:
    - write: mqtt://farm/pump
      auto:
        schema: &seconds {type: object, properties: {"on": {enum: [ON, "1", 1, null]}, for: {type: integer, maximum: 600}}}
        limit: 4/d
  preapproved:
    - write: mqtt://farm/valve
      auto: {body: [ON, 1, true, 1.10]}
    - write: mqtt://farm/spare
      auto: {schema: *seconds}
`
	s.deploy(file)
	s.await("converged; farm-1 converged 1")
	cfg, err := b.Config.Current()
	check(t, err)
	const schema = `{"properties":{"for":{"maximum":600,"type":"integer"},"on":{"enum":["ON","1",1,null]}},"type":"object"}`
	pump, waived := cfg.Ceiling().Rules()[0].Auto, cfg.PreapprovedLines().Rules()
	got := fmt.Sprintf("%s %s %s %s", pump.Schema, pump.Limit, waived[0].Auto.Body, waived[1].Auto.Schema)
	if want := schema + " 4/d [ON 1 true 1.10] " + schema; got != want {
		t.Errorf("the board has %s, want %s", got, want)
	}
	_, err = deployfile.Read("deployment.yaml", []byte(strings.Replace(file, "maximum", "maximun", 1)), nil)
	if !strings.Contains(fmt.Sprint(err), `:7: unknown keyword "maximun"`) {
		t.Errorf("a bad schema got %v", err)
	}

	without, _, _ := strings.Cut(file, "  preapproved:")
	s.deploy(without)
	s.await("converged; farm-1 converged 2")
	if cfg, err = b.Config.Current(); err != nil || cfg.PreapprovedLines() != nil {
		t.Errorf("the board keeps what the deployment has dropped (%v)", err)
	}
}
