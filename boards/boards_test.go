package boards

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"
)

type files map[string]string

// host points the package at a new tree of files, with its bin as the only place for programs.
func host(t *testing.T, trees ...files) (root string) {
	root = filepath.Join(t.TempDir(), "[host]")
	for name, dir := range map[string]string{"HOST_SYS": "sys", "HOST_PROC": "proc", "HOST_DEV": "dev", "PATH": "bin"} {
		t.Setenv(name, filepath.Join(root, dir))
	}
	for _, tree := range trees {
		tree.write(t, root)
	}
	return root
}

func (f files) write(t *testing.T, root string) {
	for name, content := range f {
		path := filepath.Join(root, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content+"\n"), 0o755)); err != nil {
			t.Fatal(err)
		}
	}
}

// in gives a folder of sysfs its attributes, as name=value.
func in(dir string, attributes ...string) files {
	f := files{}
	for _, attribute := range attributes {
		name, value, _ := strings.Cut(attribute, "=")
		f[filepath.Join("sys", dir, name)] = value
	}
	return f
}

func meterFor(t *testing.T, board string) *Meter {
	t.Helper()
	p, err := Detect("", board)
	if err != nil {
		t.Fatal(err)
	}
	return NewMeter(p, nil, nil)
}

func TestDetect(t *testing.T) {
	for compatible, want := range map[string]string{
		"raspberrypi,4-model-b brcm,bcm2711":                              "pi4",
		"raspberrypi,4-compute-module brcm,bcm2711":                       "cm4",
		"raspberrypi,5-model-b brcm,bcm2712":                              "pi5",
		"raspberrypi,5-compute-module brcm,bcm2712":                       "cm5",
		"nvidia,p3449-0000-b00+p3448-0000-b00 nvidia,jetson-nano":         "jetson-nano",
		"nvidia,p3542-0000+p3448-0003 nvidia,jetson-nano nvidia,tegra210": "jetson-nano-2gb",
		"nvidia,p3509-0000+p3668-0000 nvidia,tegra194":                    "xavier-nx",
		"nvidia,p3768-0000+p3767-0005-super nvidia,tegra234":              "orin-nano",
		"acme,carrier nvidia,p3767-0003 nvidia,tegra234":                  "orin-nano",
		"nvidia,p3768-0000+p3767-0001 nvidia,tegra234":                    "orin-nx",
		"nvidia,p3737-0000+p3701-0000 nvidia,p3701-0000":                  "agx-orin",
		"radxa,rock-5b rockchip,rk3588":                                   "rock5",
		"linux,dummy-virt":                                                "generic",
	} {
		root := host(t, files{
			"proc/device-tree/compatible": strings.ReplaceAll(compatible+" ", " ", "\x00"),
			"own/Rock5.YML":               "\ufeffcompatible: radxa,rock-5b\r\nidle: 2 w\r\nload: 12,5W\r\n", "own/README": "not a profile",
		})
		if p, err := Detect(root+"/own", ""); err != nil || strings.TrimSuffix(p.Name, "-arm64") != want {
			t.Errorf("%s: got %s, %v, want %s", compatible, p.Name, err, want)
		}
	}
}

func TestOwnProfiles(t *testing.T) {
	for content, want := range map[string]string{
		"idle: 1W\nload: 2W":                        "",
		"idle: 1W":                                  "needs the key load",
		"idle: 3W\nload: 2W":                        "pi5.yaml:2: load (2W) must be more than idle",
		"idle: 1W\nload: 2W\nsensors: [ina3211]":    "did you mean",
		"idle: 1W\nload: 2W\nsensors: [INA3221]":    "needs rails",
		"idle: 1W\nload: 2W\ncompatible: ['a,[b']":  "not a compatible string",
		"idle: 1W\nload: 2W\nfirmware: something\n": "unknown firmware",
	} {
		p, err := Detect(host(t, files{"pi5.yaml": content}), "Pi5")
		if want == "" && (err != nil || p.Load != 2) || want != "" && !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %+v, %v, want %q", content, p, err, want)
		}
	}
	if _, err := Detect("", "orin-nanno"); !strings.Contains(fmt.Sprint(err), "orin-nano") {
		t.Error(err)
	}
}

const (
	hwmon   = "bus/i2c/drivers/ina3221/1-0040/hwmon/hwmon2"
	battery = "class/power_supply/BAT0"
)

var (
	orin = in(hwmon, "in1_label=VDD_IN", "in1_input=5000", "curr1_input=1200", "in2_label=VDD_SOC", "in2_input=5000", "curr2_input=300")
	pi5  = files{"bin/vcgencmd": `#!/bin/sh
[ "$1" = get_throttled ] && echo throttled=0x50005 || echo "   3V3_SYS_A current(1)=0.50000000A
  VDD_CORE_A current(7)=10.00000000A
   3V3_SYS_V volt(9)=3.30000000V
  VDD_CORE_V volt(15)=0.90000000V
     EXT5V_V volt(24)=5.06788000V"`}
)

func TestWatts(t *testing.T) {
	agx := in(hwmon, "in1_label=VDD_GPU_SOC", "in1_input=20000", "curr1_input=100", "in2_label=VDD_CPU_CV", "in2_input=20000", "curr2_input=50")
	for name, c := range map[string]struct {
		board           string
		trees           []files
		watts           float64
		source, warning string
	}{
		"PMIC":  {"pi5", []files{pi5}, 1.1451*10.65 + 0.5879, "pmic", ""},
		"hwmon": {"orin-nano", []files{orin}, 6, "ina3221", ""},
		"no DT": {"generic", []files{orin}, 6, "ina3221", ""},
		"rails": {"agx-orin", []files{agx, in(hwmon, "in3_label=VIN_SYS_5V0", "in3_input=5000", "curr3_input=1000"),
			in("bus/i2c/drivers/ina3221/1-0041/hwmon/hwmon3", "in2_label=VDDQ_VDD2_1V8AO", "in2_input=5000", "curr2_input=100")}, 8, "ina3221", ""},
		"iio": {"jetson-nano", []files{in("bus/i2c/drivers/ina3221x/6-0040/iio:device0",
			"rail_name_0=POM_5V_IN", "in_power0_input=933", "rail_name_2=POM_5V_CPU", "in_power2_input=84")}, 0.933, "ina3221", ""},
		"drain": {"generic", []files{in(battery, "type=Battery", "capacity=50", "status=Discharging",
			"voltage_now=12000000", "current_now=-500000")}, 6, "power_supply", ""},
		"input":  {"pi4", []files{in("class/power_supply/dc", "type=Mains", "online=1", "power_now=4200000")}, 4.2, "power_supply", ""},
		"charge": {"generic", []files{in(battery, "type=Battery", "capacity=50", "status=Charging", "power_now=30000000")}, 8, Estimate, ""},
		"USB-PD": {"generic", []files{in("class/power_supply/ucsi-source-psy-1", "type=USB", "voltage_now=5000000", "current_now=3000000")}, 8, Estimate, ""},
		"load":   {"pi4", []files{{"proc/stat": "cpu  30 0 20 50 0 0 0 0 0 0"}}, 4.75, Estimate, ""},

		"missing":     {"orin-nx", nil, 4.6, Estimate, "not there"},
		"a rail less": {"agx-orin", []files{agx}, 8.5, Estimate, "only 2 of the rails"},
		"words":       {"orin-nano", []files{orin, in(hwmon, "curr1_input=NaN")}, 5, Estimate, "not a number"},
		"zero":        {"orin-nano", []files{orin, in(hwmon, "curr1_input=0")}, 5, Estimate, "cannot be"},
		"huge":        {"orin-nano", []files{orin, in(hwmon, "curr1_input=4294967295")}, 5, Estimate, "cannot be"},
		"no command":  {"cm5", []files{{"bin/vcgencmd": "#!/bin/sh\necho 'error=1 error_msg=\"Command not registered\"'"}}, 2.4, Estimate, "not registered"},
	} {
		t.Run(name, func(t *testing.T) {
			host(t, c.trees...)
			r := meterFor(t, c.board).Read(0)
			if math.Abs(r.Watts-c.watts) > 1e-6 || r.Source != c.source ||
				!strings.Contains(fmt.Sprint(r.Warnings), c.warning) || c.warning == "" && r.Warnings != nil {
				t.Errorf("got %+v, want %v W from %s, and %q", r, c.watts, c.source, c.warning)
			}
		})
	}
}

func TestRAPLWrapsAndLeavesOutCores(t *testing.T) {
	const zone = "class/powercap/intel-rapl:0"
	root := host(t, in(zone, "name=package-0", "energy_uj=900000000", "max_energy_range_uj=1000000000"), in(zone+":0", "name=core", "energy_uj=0"))
	var r rapl
	if _, err := r.read(); err != nil {
		t.Fatal(err)
	}
	in(zone, "energy_uj=500000000").write(t, root)
	in(zone+":0", "energy_uj=400000000").write(t, root)
	r.at = r.at.Add(-5 * time.Minute)
	if watts, err := r.read(); err != nil || watts > 2 || watts < 1.8 {
		t.Errorf("600 J in five minutes: %v W, %v", watts, err)
	}
}

func TestHeatBatteryFlagsAndMode(t *testing.T) {
	const zone = "class/thermal/thermal_zone"
	root := host(t, pi5, files{"bin/nvpmodel": "#!/bin/sh\necho 'NV Power Mode: MAXN_SUPER'; echo 2"},
		in(zone+"0", "type=cpu-thermal", "temp=48500"), in(zone+"1", "type=PMIC-Die", "temp=100000"),
		in(zone+"2", "temp=-256000"), in(zone+"3", "type=gpu-thermal"),
		in(battery, "type=Battery", "status=Discharging", "charge_now=1000", "charge_full=4000"),
		in("class/power_supply/mouse", "type=Battery", "scope=Device", "capacity=90"))
	// A pipe with a silent writer gives EAGAIN, as a zone that is powered down does.
	asleep := filepath.Join(root, "sys", zone+"3", "temp")
	if err := unix.Mkfifo(asleep, 0o600); err != nil {
		t.Fatal(err)
	}
	writer, err := os.OpenFile(asleep, os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	r := meterFor(t, "pi5").Read(0)
	if r.Celsius == nil || *r.Celsius != 48.5 || r.Battery == nil || *r.Battery != (Battery{25, "discharging"}) ||
		!r.UnderVoltage || !slices.Equal(r.Flags, []string{"under-voltage", "throttled"}) {
		t.Errorf("%+v", r)
	}
	if mode := meterFor(t, "orin-nano").Mode(); mode != "MAXN_SUPER" {
		t.Errorf("mode %q", mode)
	}
	host(t, in("class/hwmon/hwmon1", "name=rpi_volt", "in0_lcrit_alarm=1"))
	if r := meterFor(t, "pi4").Read(0); !r.UnderVoltage {
		t.Errorf("with rpi_volt alone: %+v", r)
	}
}

func TestMailboxMessage(t *testing.T) {
	reply, err := exchange("get_throttled", func(message []byte) error {
		word := func(i int) uint32 { return binary.LittleEndian.Uint32(message[4*i:]) }
		if len(message) != 4124 || word(0) != 4124 || word(2) != 0x30080 || word(3) != 4096 || string(message[24:38]) != "get_throttled\x00" {
			t.Errorf("% x", message[:40])
		}
		copy(message[24:], "throttled=0x0\x00")
		return nil
	})
	if reply != "throttled=0x0" || err != nil {
		t.Errorf("%q, %v", reply, err)
	}
}

func TestOutsideMessages(t *testing.T) {
	for _, c := range []struct{ message, field, want string }{
		{"7.5\n", "", "7.5 <nil>"}, {"\ufeff7,5 w\r\n", "", "7.5 <nil>"},
		{`{"ENERGY":{"Power":12}}`, "ENERGY.Power", "12 <nil>"}, {`{"meters":[{"power":"3.5"}]}`, "meters.0.power", "3.5 <nil>"},
		{`{"power":3}`, "", "give a field"}, {`{"power":null}`, "power", "no number at power"}, {"unavailable", "a.b", "no number at a.b"},
		{"NaN", "", "cannot be"}, {"-3", "", "cannot be"},
	} {
		o := Outside{Fetch: func() (string, error) { return c.message, nil }, Field: c.field}
		if got := fmt.Sprintln(Profile{Load: 10}.checked(func() (float64, error) { return o.number("W") }, 1, 0)()); !strings.Contains(got, c.want) {
			t.Errorf("%q: got %s, want %s", c.message, got, c.want)
		}
	}
	if _, err := run(50*time.Millisecond, "/", "/bin/sh", "-c", "sleep 600 & sleep 600"); !strings.Contains(fmt.Sprint(err), "has not answered") {
		t.Error(err)
	}
}

// In a bubble, time passes only while all wait.
func TestSensorThatFailsOrHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answers := make(chan error, 1)
		p := probe[int]{read: func() (int, error) { return 7, <-answers }}
		expect := func(when, want string) {
			t.Helper()
			if value, err := p.get(); !strings.Contains(fmt.Sprint(value, err), want) || p.missing(err) {
				t.Errorf("%s: got %v, %v, want %s", when, value, err, want)
			}
		}
		answers <- nil
		expect("at first", "7 <nil>")
		answers <- errAbsent
		expect("after one failure", "7 <nil>")
		time.Sleep(grace + time.Second)
		answers <- errAbsent
		expect("once it has vanished", "not there")
		answers <- nil
		expect("when it is back", "7 <nil>")
		expect("while it is slow", "7 <nil>")
		time.Sleep(grace)
		expect("once it hangs", "has not answered")
		answers <- nil
		synctest.Wait()
		expect("when it answers at last", "7 <nil>")
	})
}
