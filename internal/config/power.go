package config

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/internal/yamlfile"
)

// Power is what the board is held to, and how it is measured. A zero limit is none.
type Power struct {
	Budget             units.Power       `json:"budget,omitempty" yamlfile:"nonzero"`
	Daily              units.Energy      `json:"daily,omitempty" yamlfile:"nonzero"`
	BatteryFloor       units.Percent     `json:"battery_floor,omitempty" yamlfile:"nonzero"`
	BatteryReserve     units.Percent     `json:"battery_reserve,omitempty" yamlfile:"nonzero"`
	MaxTemp            units.Temperature `json:"max_temp,omitempty" yamlfile:"nonzero"`
	IgnoreUnderVoltage bool              `json:"ignore_under_voltage,omitempty"`

	Board        string `json:"board,omitempty"` // a profile's name, in place of detection
	Meter        *Meter `json:"meter,omitempty"`
	BatteryMeter *Meter `json:"battery_meter,omitempty"`
}

// Meter is an outside meter: a command, or a topic on one of the node's brokers.
type Meter struct {
	Command string         `json:"command,omitempty"`
	Broker  string         `json:"broker,omitempty"`
	Topic   string         `json:"topic,omitempty"`
	Field   string         `json:"field,omitempty"`                    // where the number is in JSON
	Every   units.Duration `json:"every,omitempty" yamlfile:"nonzero"` // how often it is run, or sends
}

// Validate refuses limits under which no task could ever run.
func (p Power) Validate() error {
	const highestFloor = 90
	switch {
	case p.BatteryFloor > highestFloor:
		return yamlfile.At(fmt.Errorf("battery_floor is %v, which leaves tasks nothing (use at most %d%%)", p.BatteryFloor, highestFloor), "battery_floor")
	case p.BatteryFloor+p.BatteryReserve > 96:
		return yamlfile.At(errors.New("battery_floor and battery_reserve leave low-priority tasks nothing (let them add up to at most 96%)"), "battery_reserve")
	case p.MaxTemp != 0 && (p.MaxTemp < 20 || p.MaxTemp > 125):
		return yamlfile.At(fmt.Errorf("max_temp is %.0fC, which is no limit for a processor (use 20C to 125C)", p.MaxTemp), "max_temp")
	}
	return nil
}

func (c *Config) normalizeMeter(m *Meter) error {
	switch {
	case m == nil:
		return nil
	case m.Command != "" && m.Broker+m.Topic == "":
		m.Every = cmp.Or(m.Every, units.Duration(2*time.Second))
		return nil
	case m.Command != "" || m.Broker == "" || m.Topic == "":
		return errors.New("a meter needs either a command, or a broker and a topic")
	case strings.ContainsAny(m.Topic, "+#\x00"):
		return yamlfile.At(errors.New("a meter's topic can have no wildcard (name one topic)"), "topic")
	}
	m.Every = cmp.Or(m.Every, units.Duration(10*time.Second))
	_, err := c.Broker(m.Broker)
	return yamlfile.At(err, "broker")
}
