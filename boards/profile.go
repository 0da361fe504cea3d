// Package boards knows which board it runs on, and reads its power, heat and
// battery. It honours HOST_SYS, HOST_PROC and HOST_DEV, as gopsutil does.
package boards

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/internal/yamlfile"
)

//go:embed profiles/*.yaml
var builtIn embed.FS

// Profile describes a kind of board.
type Profile struct {
	Name  string `json:"-"` // its file's, without the extension
	Title string `json:"title"`
	// Compatible holds patterns for the device tree's compatible strings.
	Compatible []string `json:"compatible"`
	// Idle and Load are the draw with no core busy and with all, for the estimate.
	Idle units.Power `json:"idle" yamlfile:"required"`
	Load units.Power `json:"load" yamlfile:"required"`
	// Sensors are tried in order: pmic, ina3221, power_supply or rapl.
	Sensors []string `json:"sensors"`
	// Rails are the INA3221 labels that add up to the whole module.
	Rails []string `json:"rails"`
	// Scale and Offset turn a sensor's watts into the board's.
	Scale  units.Percent `json:"scale" yamlfile:"nonzero"`
	Offset units.Power   `json:"offset"`
	// Firmware is raspberrypi for the throttle flags, or nvpmodel for the power mode.
	Firmware string `json:"firmware"`
}

const (
	raspberryPi = "raspberrypi"
	nvpmodel    = "nvpmodel"
)

// Detect returns the profile called name or, without one, the one that fits this host.
// Profiles in dir, which need not exist, come before the built-in ones.
func Detect(dir, name string) (Profile, error) {
	var profiles []Profile
	if dir != "" {
		own, err := load(os.DirFS(dir), dir)
		if err != nil {
			return Profile{}, err
		}
		profiles = own
	}
	shipped, _ := fs.Sub(builtIn, "profiles")
	more, err := load(shipped, "built-in")
	if err != nil {
		return Profile{}, err
	}
	profiles = append(profiles, more...)
	var names []string
	name = strings.ToLower(cmp.Or(name, match(profiles)))
	for _, p := range profiles {
		names = append(names, p.Name)
		if p.Name == name {
			return p, nil
		}
	}
	return Profile{}, fmt.Errorf("unknown board %q (%s)", text.Clip(name, 64), text.Hint(name, names))
}

// match goes by compatible strings, most specific first: the model's text changes with release and carrier.
func match(profiles []Profile) string {
	list, err := readText(proc("device-tree/compatible"))
	if err != nil {
		list, _ = readText(sys("firmware/devicetree/base/compatible"))
	}
	for entry := range strings.SplitSeq(list, "\x00") {
		for _, p := range profiles {
			if slices.ContainsFunc(p.Compatible, func(pattern string) bool { ok, _ := path.Match(pattern, entry); return ok }) {
				return p.Name
			}
		}
	}
	if runtime.GOARCH == "arm64" {
		return "generic-arm64"
	}
	return "generic"
}

func load(folder fs.FS, shownAs string) (profiles []Profile, err error) {
	const maxSize = 64 << 10
	entries, err := fs.ReadDir(folder, ".")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w", shownAs, err)
	}
	for _, entry := range entries {
		name, shown := strings.ToLower(entry.Name()), filepath.Join(shownAs, entry.Name())
		extension := path.Ext(name)
		if name[0] == '.' || extension != ".yaml" && extension != ".yml" {
			continue
		}
		if info, err := fs.Stat(folder, entry.Name()); err != nil || !info.Mode().IsRegular() || info.Size() > maxSize {
			return nil, fmt.Errorf("%s is not a regular file of at most 64KiB (remove it)", shown)
		}
		data, err := fs.ReadFile(folder, entry.Name())
		if err != nil {
			return nil, fmt.Errorf("%s: %w", shownAs, err)
		}
		p := Profile{Name: strings.TrimSuffix(name, extension), Scale: 100}
		if err := yamlfile.Decode(shown, data, &p); err != nil {
			return nil, err
		}
		if err := p.validate(); err != nil {
			return nil, yamlfile.Locate(shown, data, err)
		}
		profiles = append(profiles, p)
	}
	return profiles, nil
}

// validate checks a decoded profile, and normalises its spelling.
func (p *Profile) validate() error {
	p.Title = cmp.Or(p.Title, p.Name)
	if p.Load <= p.Idle {
		return yamlfile.At(fmt.Errorf("load (%v) must be more than idle (%v)", p.Load, p.Idle), "load")
	}
	for i, pattern := range p.Compatible {
		if _, err := path.Match(pattern, ""); err != nil || !strings.ContainsAny(pattern, ",*") {
			return yamlfile.At(fmt.Errorf(`%q is not a compatible string (write "vendor,board", in quotes)`, pattern), "compatible", i)
		}
	}
	known := []string{"pmic", "ina3221", "power_supply", "rapl"}
	for i := range p.Sensors {
		if p.Sensors[i] = strings.ToLower(p.Sensors[i]); !slices.Contains(known, p.Sensors[i]) {
			return yamlfile.At(fmt.Errorf("unknown sensor %q (%s)", p.Sensors[i], text.Hint(p.Sensors[i], known)), "sensors", i)
		}
	}
	if slices.Contains(p.Sensors, "ina3221") && len(p.Rails) == 0 {
		return yamlfile.At(errors.New("ina3221 needs rails (list the labels that add up to the board)"), "sensors")
	}
	if p.Firmware = strings.ToLower(p.Firmware); !slices.Contains([]string{"", raspberryPi, nvpmodel}, p.Firmware) {
		return yamlfile.At(fmt.Errorf("unknown firmware %q (use %s or %s)", p.Firmware, raspberryPi, nvpmodel), "firmware")
	}
	return nil
}
