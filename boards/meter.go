package boards

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// Estimate is the Source of watts that no sensor measured.
const Estimate = "estimate"

// Reading is the state of a board at one time.
type Reading struct {
	Watts  float64
	Source string        // a sensor, "meter" for an Outside, or Estimate
	Lag    time.Duration // how long the source may take to show a change

	Celsius      *float64 // of the hottest zone
	Battery      *Battery
	UnderVoltage bool
	Flags        []string // what a Pi's firmware is doing to protect it
	Warnings     []string // the sensors that should work and do not
}

// Meter reads one board. No sensor can make it fail, or wait for long. It is not safe for concurrent use.
type Meter struct {
	profile Profile
	sources []*source
	load    cpuLoad

	temperature probe[float64]
	battery     probe[Battery]
	flags       probe[[]string]
	mode        probe[string]
}

// source is something that can tell the watts.
type source struct {
	probe[float64]
	name     string
	lag      time.Duration
	expected bool // its absence is a fault
}

// NewMeter reads nothing yet. The outside meters, which may be nil, replace the board's own sensors.
func NewMeter(p Profile, watts, charge *Outside) *Meter {
	m := &Meter{
		profile:     p,
		temperature: probe[float64]{read: readTemperature, every: time.Second},
		battery:     probe[Battery]{read: readBattery, every: time.Second},
		flags:       probe[[]string]{read: p.readFlags, every: time.Second},
		mode:        probe[string]{read: readPowerMode, every: time.Minute},
	}
	if charge != nil {
		m.battery = probe[Battery]{every: charge.Every, extraTime: commandTimeout, read: func() (Battery, error) {
			percent, err := charge.number("%")
			if err == nil {
				percent, err = plausibleCharge(percent)
			}
			return Battery{Percent: percent}, err
		}}
	}
	if watts != nil {
		read := p.checked(func() (float64, error) { return watts.number("W") }, 1, 0)
		m.sources = []*source{{probe[float64]{read: read, every: watts.Every, extraTime: commandTimeout}, "meter", watts.Lag, true}}
		return m
	}
	for _, name := range p.Sensors {
		read := map[string]func() (float64, error){"pmic": readPMIC, "ina3221": p.readRails, "power_supply": readSupply, "rapl": new(rapl).read}[name]
		if read != nil {
			fitted := len(p.Compatible) > 0 && (name == "pmic" || name == "ina3221")
			m.sources = append(m.sources, &source{probe[float64]{read: p.checked(read, float64(p.Scale)/100, float64(p.Offset))}, name, 0, fitted})
		}
	}
	return m
}

// checked corrects a sensor's watts, and refuses those that no running board draws.
func (p Profile) checked(read func() (float64, error), scale, offset float64) func() (float64, error) {
	return func() (float64, error) {
		watts, err := read()
		if plausible := watts >= 0.05 && watts <= 20*float64(p.Load); err == nil && !plausible {
			err = fmt.Errorf("it reads %.4g W, which cannot be", watts)
		}
		return watts*scale + offset, err
	}
}

// Read takes a reading. busy is the part of the processor, from 0 to 1, that the
// caller knows to have been in use since the last: the estimate assumes no less.
func (m *Meter) Read(busy float64) Reading {
	busy = min(max(busy, m.load.read()), 1)
	r := Reading{Source: Estimate, Watts: float64(m.profile.Idle) + busy*float64(m.profile.Load-m.profile.Idle)}
	for _, s := range m.sources {
		watts, err := s.get()
		if errors.Is(err, errNoReading) || s.missing(err) && !s.expected {
			continue
		}
		if err == nil {
			r.Watts, r.Source, r.Lag = watts, s.name, s.lag
		} else {
			r.Warnings = append(r.Warnings, fmt.Sprintf("the power sensor (%s) failed, so watts are estimated: %v", s.name, err))
		}
		break
	}
	r.Celsius = optional(&r, "the temperature", &m.temperature)
	r.Battery = optional(&r, "the battery", &m.battery)
	if flags := optional(&r, "the throttle flags", &m.flags); flags != nil {
		r.Flags, r.UnderVoltage = *flags, slices.Contains(*flags, underVoltage)
	}
	return r
}

func optional[T any](r *Reading, what string, p *probe[T]) *T {
	value, err := p.get()
	if err == nil {
		return &value
	}
	if !p.missing(err) {
		r.Warnings = append(r.Warnings, fmt.Sprintf("%s cannot be read: %v", what, err))
	}
	return nil
}

// Mode is the name of a Jetson's nvpmodel power mode, or "".
func (m *Meter) Mode() string {
	if m.profile.Firmware != nvpmodel {
		return ""
	}
	mode, _ := m.mode.get() // it is only shown
	return mode
}
