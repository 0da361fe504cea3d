package vmtest

import (
	"crypto/md5"
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A fake has no hardware, so the suite's questions about that have set answers.
func init() {
	always := func(answer string) func(*guest) string { return func(*guest) string { return answer } }
	setAnswers = map[string]func(*guest) string{
		"uname -m": always(map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH]),
		"cat /sys/bus/virtio/devices/*/device | sort":                            always("0x0002\n0x0002\n0x0003"),
		"cat /sys/bus/pci/devices/*/class 2>/dev/null | grep -v ^0x0600 || true": always(""),
		"ls /sys/class/net":                                     always("lo"),
		"grep -h . /sys/block/vd*/serial | sort":                always("image\nscratch"),
		"ls /sys/block | grep ^sd || true":                      always(""),
		"cat /sys/class/virtio-ports/*/name":                    always("hutch"),
		"grep -rls gic-v3-its /sys/firmware/devicetree || true": always(""),
		"grep ITS /proc/interrupts || true":                     always(""),

		"nproc": func(g *guest) string { return fmt.Sprint(g.CPUs) },
		"awk '/^MemTotal/ { print $2 }' /proc/meminfo": func(g *guest) string { return fmt.Sprint(g.Memory >> 10) },
	}
}

// These work on the guest's state, so the suite sees whether that is saved and restored. Each knows only the form that its comment shows.
func init() {
	morePrograms = map[string]func(*guest, []string, []byte) []byte{
		"sync": func(*guest, []string, []byte) []byte { return nil },
		"xxd":  func(_ *guest, _ []string, input []byte) []byte { return fmt.Appendf(nil, "%x\n", input) }, // xxd -p
		"reboot": func(g *guest, _ []string, _ []byte) []byte { // reboot -f
			g.end(errors.New("the guest rebooted"))
			return nil
		},
		"seq": func(_ *guest, args []string, _ []byte) (output []byte) { // seq LAST
			last, _ := strconv.Atoi(args[0])
			for i := range last {
				output = fmt.Appendln(output, i+1)
			}
			return output
		},
		"tee": func(g *guest, args []string, input []byte) []byte { // tee FILE
			g.Files[absolute(args[0])] = input
			return input
		},
		"ls": func(g *guest, args []string, _ []byte) (output []byte) { // ls FOLDER FOLDER...
			for _, dir := range slices.Sorted(slices.Values(args)) {
				output = fmt.Appendf(output, "%s:\n%s\n", dir, strings.Join(g.list(dir), "\n"))
			}
			return output
		},
		"md5sum": func(g *guest, args []string, _ []byte) (output []byte) { // md5sum FOLDER/*...
			for _, pattern := range args {
				dir := path.Dir(pattern)
				for _, name := range g.list(dir) {
					output = fmt.Appendf(output, "%x  %s/%s\n", md5.Sum(g.Files[dir+"/"+name]), dir, name)
				}
			}
			return output
		},
		"head": func(g *guest, args []string, _ []byte) []byte { // head -c SIZE /dev/urandom, where 1m is a million
			size, _ := strconv.Atoi(strings.Replace(args[1], "m", "000000", 1))
			output, random := make([]byte, size), rand.NewChaCha8(g.Seed)
			_, _ = random.Read(output)
			_, _ = random.Read(g.Seed[:])
			return output
		},
		"date": func(g *guest, args []string, _ []byte) []byte { // date +%s, or date -s YYYY-MM-DD
			if day, err := time.Parse(time.DateOnly, args[len(args)-1]); err == nil {
				g.Skew = time.Until(day)
			}
			return fmt.Appendln(nil, time.Now().Add(g.Skew).Unix())
		},
		"pidof": func(g *guest, args []string, _ []byte) (output []byte) { // pidof PROGRAM
			for id, p := range g.Processes {
				if len(p.Script) > 0 && strings.Fields(p.Script[0])[0] == args[0] {
					output = fmt.Appendln(output, id)
				}
			}
			return output
		},
	}
}
