package sim

import (
	"math"
	"time"

	"github.com/hutch/hutch/agent/internal/power"
	"github.com/hutch/hutch/internal/units"
)

// SolarLimits suit the board of SolarWeek: the reserve is what it draws at idle through two dull days.
var SolarLimits = power.Limits{Budget: 8, BatteryFloor: 20, BatteryReserve: 50}

// Week is how a simulated week went.
type Week struct {
	Lowest          float64 // the battery's charge, in percent
	SpentUnderFloor float64 // joules that tasks used with the charge under SolarLimits' floor
	High, HighDone  int
	LowHours        float64 // of processor time that low-priority work got
	Parks           int
}

// SolarWeek runs a Pi 5 on a 300 Wh battery and a 30 W panel. Each day has a part of the full sun.
// A high-priority job comes every hour and a normal one every six, and there is no end of low-priority work.
func SolarWeek(limits power.Limits, sun [7]float64) Week {
	const step, capacity, panel = 30 * time.Second, float64(300 * units.WattHour), 30
	b := New(2.8, 1.7, limits)
	b.Noise = 0.1
	var high, low []*Job
	for range 4 {
		low = append(low, b.Submit(power.Low, 1000*time.Hour))
	}
	charge := 80.0
	week := Week{Lowest: charge}
	for at := time.Duration(0); at < 7*24*time.Hour; at += step {
		if at%time.Hour == 0 {
			high = append(high, b.Submit(power.High, 5*time.Minute))
		}
		if at%(6*time.Hour) == 0 {
			b.Submit(power.Normal, 20*time.Minute)
		}
		b.Sample.Battery = new(math.Floor(charge)) // as a fuel gauge shows it
		b.Step(step)
		hour := math.Mod(at.Hours(), 24)
		in := panel * sun[int(at.Hours()/24)] * max(math.Sin((hour-6)/12*math.Pi), 0)
		charge = min(max(charge+100*(in-b.Watts)*step.Seconds()/capacity, 0), 100)
		week.Lowest = min(week.Lowest, charge)
		if charge < float64(SolarLimits.BatteryFloor) {
			week.SpentUnderFloor += (b.Watts - b.Idle) * step.Seconds()
		}
	}
	for _, j := range high {
		week.High++
		if j.Done() {
			week.HighDone++
		}
	}
	for _, j := range low {
		week.LowHours, week.Parks = week.LowHours+1000-j.Work/3600, week.Parks+j.Parks
	}
	return week
}

// MixedWeather has three dull days in a row.
var MixedWeather = [7]float64{1, 0.6, 0.15, 0.1, 0.2, 0.7, 1}
