package boards

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// readINA3221 adds up the rails with these labels, and says how many it found. Bus and
// device numbers differ between releases, so only the labels are trusted.
func readINA3221(rails []string) (watts float64, found int, err error) {
	for _, label := range slices.Concat(
		find("bus/i2c/drivers/ina3221/*/hwmon/hwmon*/in[1-3]_label"), // L4T 35 and later
		find("bus/i2c/drivers/ina3221x/*/iio:device*/rail_name_[0-2]"),
	) {
		name, err := readText(label)
		if err != nil {
			return 0, 0, err
		}
		if !slices.Contains(rails, name) {
			continue
		}
		rail, err := readRail(filepath.Split(label))
		if err != nil {
			return 0, 0, err
		}
		watts, found = watts+rail, found+1
	}
	if found == 0 {
		return 0, 0, errAbsent
	}
	return watts, found, nil
}

func readRail(dir, label string) (float64, error) {
	if channel, old := strings.CutPrefix(label, "rail_name_"); old {
		milliwatts, err := readNumber(dir, "in_power"+channel+"_input")
		return milliwatts / 1e3, err
	}
	channel := label[len("in"):][:1]
	microwatts, err := readProduct(dir, "in"+channel+"_input", "curr"+channel+"_input")
	return microwatts / 1e6, err
}

// readRails fails if a known board lacks one of its rails, since a partial sum would be mistaken for a low draw.
func (p Profile) readRails() (float64, error) {
	watts, found, err := readINA3221(p.Rails)
	if err == nil && len(p.Compatible) > 0 && found < len(p.Rails) {
		err = fmt.Errorf("only %d of the rails %s are there", found, strings.Join(p.Rails, ", "))
	}
	return watts, err
}

func readPowerMode() (string, error) {
	output, err := run(grace, "/", "nvpmodel", "-q")
	for line := range strings.Lines(output) {
		if _, mode, ok := strings.Cut(line, "NV Power Mode:"); ok {
			return strings.TrimSpace(mode), nil
		}
	}
	return "", err
}
