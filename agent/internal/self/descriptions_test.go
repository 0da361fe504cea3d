package self

import (
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/config"
)

func TestDescriptionsAreBoundedByTheirValues(t *testing.T) {
	limits := config.Default().Limits
	fullest := strings.Repeat("  - {write: 'POST https://a.test/a-b?c=d', secret: A, approvers: 2}\n", limits.Grants) +
		strings.Repeat("  - {name: a-b, run: [a, -b, c]}\n", limits.Steps)
	if err := checkValues(countYAML([]byte(fullest)), limits); err != nil {
		t.Error(err)
	}
	for _, value := range []string{"0,", "{},", "1e999,"} {
		list := []byte("[" + strings.Repeat(value, 100_000) + "0]")
		if checkValues(countYAML(list), limits) == nil || checkValues(countJSON(list), limits) == nil {
			t.Errorf("a long list of %s passes", value)
		}
	}
}
