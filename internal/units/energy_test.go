package units

import (
	"strings"
	"testing"
)

func TestMeasures(t *testing.T) {
	type value interface {
		Set(string) error
		String() string
	}
	for _, c := range []struct {
		into  value
		cases map[string]string // what is written: how it prints, or else part of the error
	}{
		{new(Power), map[string]string{
			"6W": "6W", "6 w": "6W", "6.5W": "6.5W", "6000mW": "6W", "6,5W": "6.5W", "0,125W": "0.125W", "6\u00a0Watts": "6W", "0": "0W",
			"6": "error: a comma ends the value", "6,000mW": "error: could part thousands", "6Wh": "error: not a unit of power",
			"-6W": "error: not a valid power", "NaNW": "error: not a valid", "1e9W": "error: not a valid", "": "error: not a valid",
		}},
		{new(Energy), map[string]string{
			"2Wh": "2Wh", "100 wh": "100Wh", "500mWh": "0.5Wh", "1kWh": "1000Wh", "50J": "50J", "7.2kJ": "2Wh", "2 watt-hours": "2Wh",
			"2W": "error: use Wh", "2000mAh": "error: not a unit of energy",
		}},
		{new(Percent), map[string]string{"20%": "20%", "20 %": "20%", "0.2": "error: has no unit"}},
		{new(Temperature), map[string]string{"75C": "75C", "75 °C": "75C", "167F": "75C",
			"75": "error: did you mean 75C?", "32F": "error: not above 0C", "0f": "error: not above 0C"}},
	} {
		for written, want := range c.cases {
			err := c.into.Set(written)
			if cause, fails := strings.CutPrefix(want, "error: "); fails {
				if err == nil || !strings.Contains(err.Error(), cause) {
					t.Errorf("%q: got %v, want %s", written, err, want)
				}
			} else if err != nil || c.into.String() != want || c.into.Set(want) != nil || c.into.String() != want {
				t.Errorf("%q: got %v, %v, want %s", written, c.into, err, want)
			}
		}
	}
}
