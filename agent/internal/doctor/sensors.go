package doctor

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/hutch/hutch/boards"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/home"
)

// readBoard stands in for a node's reading. It leaves outside meters alone: their commands are the node's to run.
func readBoard(dir home.Dir, cfg *config.Config) api.Power {
	profile, err := boards.Detect(filepath.Join(filepath.Dir(dir.Config()), "boards"), cfg.Power.Board)
	if err != nil {
		return api.Power{Warnings: []string{err.Error()}}
	}
	r := boards.NewMeter(profile, nil, nil).Read(0)
	power := api.Power{
		BoardTitle: profile.Title, Watts: r.Watts, Source: r.Source, Estimated: r.Source == boards.Estimate,
		Temperature: r.Celsius, UnderVoltage: r.UnderVoltage, Warnings: r.Warnings,
	}
	if r.Battery != nil {
		power.Battery = &r.Battery.Percent
	}
	return power
}

func checkSensors(p api.Power) (findings []Finding) {
	var more string
	if p.Temperature != nil {
		more += fmt.Sprintf(", %.0fC", *p.Temperature)
	}
	if p.Battery != nil {
		more += fmt.Sprintf(", battery at %.0f%%", *p.Battery)
	}
	if p.Estimated {
		findings = append(findings, found(Note, "sensors-estimate", "%s: %.1f W, estimated from the processor's load%s", p.BoardTitle, p.Watts, more).
			remedy("For measured watts, name an outside meter as power.meter in hutch.yaml (see docs/guides/power.md)."))
	} else if p.Source != "" {
		findings = append(findings, found(OK, "sensors-ok", "%s: %.1f W by %s%s", p.BoardTitle, p.Watts, p.Source, more))
	}
	if p.UnderVoltage {
		findings = append(findings, found(Warning, "sensors-under-voltage", "the board reports under-voltage").
			remedy("Use a stronger power supply or a shorter cable, or unplug some USB devices."))
	}
	for _, warning := range p.Warnings {
		if !p.UnderVoltage || !strings.Contains(warning, "under-voltage") {
			findings = append(findings, found(Warning, "sensors-fault", "%s", warning).
				remedy("Check power: in hutch.yaml, and that the node's user may read the sensor: a Pi's needs the video group (see docs/guides/power.md)."))
		}
	}
	return findings
}
