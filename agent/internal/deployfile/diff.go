package deployfile

import (
	"encoding/json"
	"fmt"
	"strings"

	udiff "github.com/aymanbagabas/go-udiff"
	"go.yaml.in/yaml/v3"

	"github.com/hutch/hutch/sync/desired"
	"github.com/hutch/hutch/sync/message"
)

// Diff is a unified diff of two versions. old is nil if there is none. Files appear as their sizes and digests.
func Diff(old, next *desired.Deployment) string {
	label, before := "(not deployed)", ""
	if old != nil {
		label, before = fmt.Sprintf("%s, version %d", old.Name, old.Version), describe(old)
	}
	return udiff.Unified(label, next.Name+", from the file", before, describe(next))
}

func describe(d *desired.Deployment) string {
	var out strings.Builder
	fmt.Fprintf(&out, "select: {%s}\n", desired.FormatLabels(d.Select))
	if d.Rollout != nil {
		fmt.Fprintf(&out, "rollout: {first: {%s}, soak: %v}\n", desired.FormatLabels(d.Rollout.First), d.Rollout.Soak)
	}
	if d.Secrets != "" {
		fmt.Fprintf(&out, "secrets' sources and hosts: sha256:%.12s\n", d.Secrets)
	}
	for _, p := range d.Parts {
		fmt.Fprintf(&out, "%s:\n", strings.TrimSpace(p.Name+" "+p.Arch))
		for line := range strings.Lines(describeBody(p)) {
			out.WriteString("  " + line)
		}
		if p.Data != nil {
			fmt.Fprintf(&out, "  data: %d bytes, sha256:%.12s\n", p.Data.Size, p.Data.SHA256)
		}
	}
	return out.String()
}

func describeBody(p desired.Part) string {
	var order message.Apply
	if p.Kind == message.KindApply && json.Unmarshal(p.Body, &order) == nil {
		for _, claim := range p.Claims {
			if claim.Is(desired.Secret) {
				order.Config += string(claim) + "\n"
			}
		}
		return strings.TrimPrefix(order.Config, "{}\n")
	}
	var body any
	_ = yaml.Unmarshal(p.Body, &body) // it is JSON
	described, _ := yaml.Marshal(body)
	return string(described)
}
