package boards

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"strings"
)

// Battery is the state of the host's batteries, taken together.
type Battery struct {
	Percent float64
	Status  string // charging, discharging, full or not charging; "" if unknown
}

// supplies leaves out the batteries of mice and the like, and USB-PD contracts, which are no measurement.
func supplies() (batteries, inputs []string) {
	for _, dir := range find("class/power_supply/*") {
		switch kind := attribute(dir, "type"); {
		case strings.HasPrefix(filepath.Base(dir), "ucsi-source-psy"), attribute(dir, "scope") == "Device", attribute(dir, "present") == "0":
		case kind == "Battery", kind == "UPS", kind == "" && attribute(dir, "capacity") != "":
			batteries = append(batteries, dir)
		case attribute(dir, "online") != "0":
			inputs = append(inputs, dir)
		}
	}
	return batteries, inputs
}

// readSupply gives what flows out of the batteries, or else what comes in while none of it charges them.
func readSupply() (float64, error) {
	batteries, sources := supplies()
	var draining []string
	for _, dir := range batteries {
		switch attribute(dir, "status") {
		case "Discharging":
			draining = append(draining, dir)
		case "Charging":
			return 0, errNoReading
		}
	}
	if len(draining) > 0 {
		sources = draining
	}
	total, err := 0.0, errAbsent
	for _, dir := range sources {
		if watts, failed := supplyWatts(dir); failed == nil {
			total, err = total+watts, nil
		} else if !errors.Is(failed, fs.ErrNotExist) {
			return 0, failed
		}
	}
	if err != nil && len(draining) == 0 && len(batteries) > 0 {
		err = errNoReading
	}
	return total, err
}

// supplyWatts ignores the sign, on which drivers disagree.
func supplyWatts(dir string) (float64, error) {
	microwatts, err := readNumber(dir, "power_now")
	if errors.Is(err, fs.ErrNotExist) {
		microwatts, err = readProduct(dir, "voltage_now", "current_now")
		microwatts /= 1e6
	}
	return math.Abs(microwatts) / 1e6, err
}

func readBattery() (whole Battery, err error) {
	batteries, _ := supplies()
	if len(batteries) == 0 {
		return whole, errAbsent
	}
	for _, dir := range batteries {
		percent, err := charge(dir)
		if err != nil {
			return whole, err
		}
		whole.Percent += percent / float64(len(batteries))
		if status := strings.ToLower(attribute(dir, "status")); status != "unknown" && whole.Status != "discharging" {
			whole.Status = status
		}
	}
	return whole, nil
}

func charge(dir string) (float64, error) {
	percent, err := readNumber(dir, "capacity")
	for _, kind := range []string{"energy", "charge"} {
		if errors.Is(err, fs.ErrNotExist) {
			now, errNow := readNumber(dir, kind+"_now")
			if full, _ := readNumber(dir, kind+"_full"); full > 0 {
				percent, err = 100*now/full, errNow
			}
		}
	}
	if err != nil {
		return 0, err
	}
	return plausibleCharge(percent)
}

// plausibleCharge allows for gauges that overshoot a little.
func plausibleCharge(percent float64) (float64, error) {
	if percent >= 0 && percent <= 110 {
		return min(percent, 100), nil
	}
	return 0, fmt.Errorf("it reads %.4g%%, which cannot be", percent)
}
