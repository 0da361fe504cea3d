package boards

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/internal/text"
)

// askFirmware does what vcgencmd does, and runs that only where the mailbox cannot be opened.
func askFirmware(command string) (string, error) {
	failure := errAbsent
	for _, device := range []string{"vcio_gencmd", "vcio"} {
		fd, err := unix.Open(dev(device), unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err == nil {
			defer unix.Close(fd)
			return exchange(command, func(message []byte) error { return mailbox(fd, message) })
		}
		if !errors.Is(err, fs.ErrNotExist) {
			failure = fmt.Errorf("open %s: %w (add the node's user to the video group)", dev(device), err)
		}
	}
	if _, err := exec.LookPath("vcgencmd"); err != nil {
		return "", failure
	}
	return run(grace, "/", "vcgencmd", command)
}

func mailbox(fd int, message []byte) error {
	const property = 0xC0006400 | unsafe.Sizeof(uintptr(0))<<16 // _IOWR(100, 0, char *)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), property, uintptr(unsafe.Pointer(&message[0]))); errno != 0 {
		return fmt.Errorf("ask the firmware: %w", errno)
	}
	return nil
}

// exchange frames a command as a property message, which send overwrites with the reply.
func exchange(command string, send func(message []byte) error) (string, error) {
	const generalCommand, head, bufferSize = 0x00030080, 6 * 4, 4096
	message := make([]byte, head+bufferSize+4)
	for i, word := range []uint32{uint32(len(message)), 0, generalCommand, bufferSize} {
		binary.LittleEndian.PutUint32(message[4*i:], word)
	}
	copy(message[head:], command)
	if err := send(message); err != nil {
		return "", err
	}
	reply, _, _ := bytes.Cut(message[head:], []byte{0})
	if code := binary.LittleEndian.Uint32(message[head-4:]); code != 0 {
		return "", fmt.Errorf("the firmware refused %s with error %d: %q", command, int32(code), text.Clip(string(reply), 64))
	}
	return string(reply), nil
}

// readPMIC pairs currents and voltages by name: their numbers do not match.
func readPMIC() (watts float64, err error) {
	reply, err := askFirmware("pmic_read_adc")
	if err != nil {
		return 0, err
	}
	values := map[string]float64{}
	for _, entry := range pmicEntry.FindAllStringSubmatch(reply, -1) {
		values[entry[1]], _ = strconv.ParseFloat(entry[2], 64)
	}
	if len(values) == 0 {
		return 0, fmt.Errorf("the firmware answered %q", text.Clip(reply, 64))
	}
	for name, amperes := range values {
		if rail, ok := strings.CutSuffix(name, "_A"); ok {
			watts += amperes * values[rail+"_V"]
		}
	}
	return watts, nil
}

var pmicEntry = regexp.MustCompile(`(\w+) \w+\(\d+\)=([\d.]+)`)

const underVoltage = "under-voltage"

// readFlags names what holds the board back now. Bits 16 to 19, for what has happened since boot, are left out.
func (p Profile) readFlags() (flags []string, err error) {
	var bits uint64
	err = errAbsent
	if p.Firmware == raspberryPi {
		var reply string
		if reply, err = askFirmware("get_throttled"); err == nil {
			if _, err = fmt.Sscanf(reply, "throttled=0x%x", &bits); err != nil {
				err = fmt.Errorf("the firmware answered %q", text.Clip(reply, 64))
			}
		}
	}
	for _, dir := range find("class/hwmon/hwmon*") { // this needs no group
		if attribute(dir, "name") == "rpi_volt" {
			if alarm, failed := readNumber(dir, "in0_lcrit_alarm"); failed == nil {
				bits, err = bits|uint64(alarm)&1, nil
			}
		}
	}
	for bit, name := range []string{underVoltage, "clock capped", "throttled", "soft temperature limit"} {
		if bits&(1<<bit) != 0 {
			flags = append(flags, name)
		}
	}
	return flags, err
}
