package api

import (
	"time"

	"github.com/hutch/hutch/internal/units"
)

// Power is what a node draws, and what it may. A limit of 0 is none.
type Power struct {
	Watts     float64  `json:"watts"`
	Estimated bool     `json:"estimated"`
	Source    string   `json:"source"`   // a sensor, meter or estimate
	Idle      float64  `json:"idle"`     // watts without the tasks
	Budget    float64  `json:"budget"`   // in watts
	Headroom  *float64 `json:"headroom"` // in watts; null without a budget

	Board      string `json:"board"` // its profile's name
	BoardTitle string `json:"board_title"`
	Mode       string `json:"mode,omitempty"` // nvpmodel's

	TodayWh       float64  `json:"today_wh"`
	DailyWh       float64  `json:"daily_wh"`
	Battery       *float64 `json:"battery"` // in percent; null without one
	BatteryStatus string   `json:"battery_status,omitempty"`
	BatteryFloor  float64  `json:"battery_floor"`
	Temperature   *float64 `json:"temperature"` // in degrees Celsius; null without a sensor
	MaxTemp       float64  `json:"max_temp"`
	UnderVoltage  bool     `json:"under_voltage"`
	Flags         []string `json:"flags,omitempty"` // of a Pi's firmware

	ChangedBy string   `json:"changed_by,omitempty"` // who last set a limit that stands in for hutch.yaml's
	Throttle  string   `json:"throttle,omitempty"`   // cgroup or duty cycle, while a task is throttled
	Holds     []string `json:"holds,omitempty"`      // which tasks may not run, and why
	Warnings  []string `json:"warnings"`

	Tasks   []PowerTask   `json:"tasks,omitempty"` // the live ones that the caller may see
	History []PowerSample `json:"history"`
}

// PowerSample is one point of a plot: the mean since the point before.
type PowerSample struct {
	Time   time.Time `json:"time"`
	Watts  float64   `json:"watts"`
	Budget float64   `json:"budget"`
}

// PowerTask is a live task's part in a Power.
type PowerTask struct {
	ID       string   `json:"id"`
	Name     string   `json:"name"`
	State    State    `json:"state"`
	Priority string   `json:"priority"`
	Reason   string   `json:"reason,omitempty"`
	Watts    float64  `json:"watts"`
	Joules   float64  `json:"joules"`
	Cores    *float64 `json:"cores"` // the most that it may use; null for no limit
}

// PowerChange sets the limits that it has, in place of hutch.yaml's. 0 turns one off.
type PowerChange struct {
	Budget       *units.Power       `json:"budget,omitempty"`
	Daily        *units.Energy      `json:"daily,omitempty"`
	BatteryFloor *units.Percent     `json:"battery_floor,omitempty"`
	MaxTemp      *units.Temperature `json:"max_temp,omitempty"`
	// Reset first drops all earlier changes.
	Reset bool `json:"reset,omitempty"`
}
