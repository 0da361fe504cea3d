//go:build peers

package jpeg

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// libjpeg runs cjpeg or djpeg, whose exit code is 2 after a warning.
func libjpeg(t *testing.T, input []byte, program string, args ...string) []byte {
	t.Helper()
	var complaint bytes.Buffer
	command := exec.Command(program, args...)
	command.Stdin, command.Stderr = bytes.NewReader(input), &complaint
	output, err := command.Output()
	if err != nil && command.ProcessState.ExitCode() != 2 {
		t.Fatalf("%s %s: %v: %s", program, args, err, &complaint)
	}
	return output
}

func encode(t *testing.T, width, height int, options string) []byte {
	ppm := fmt.Appendf(nil, "P6\n%d %d\n255\n", width, height)
	for pixel := range slices.Chunk(scene(width, height).Pix, 4) {
		ppm = append(ppm, pixel[:3]...)
	}
	return libjpeg(t, ppm, "cjpeg", strings.Fields(options)...)
}

func wantLibjpegsPixels(t *testing.T, name string, file []byte) {
	t.Helper()
	want := bytes.SplitN(libjpeg(t, file, "djpeg", "-rgb", "-pnm"), []byte("\n"), 4)[3]
	if got, err := pixels(file); !bytes.Equal(got, want) {
		t.Errorf("%s: the pixels are not libjpeg's (%v)", name, err)
	}
}

func TestPeerLibjpegGivesTheSamePixels(t *testing.T) {
	oneScanEach := filepath.Join(t.TempDir(), "scans")
	if err := os.WriteFile(oneScanEach, []byte("0; 1; 2;"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, channels := range []string{
		"-sample 1x1", "-sample 2x1", "-sample 1x2", "-sample 2x2", "-sample 4x1", "-sample 4x2", "-sample 1x4", "-sample 3x1", "-sample 3x2",
		"-sample 2x2,1x2,1x2", "-sample 2x2,1x1,1x2", "-sample 2x2,2x1,1x1", "-sample 1x1,2x2,2x2", "-sample 1x2,1x2,1x2",
		"-grayscale", "-grayscale -sample 2x2", "-rgb", "-rgb -sample 2x2,1x1,1x1",
	} {
		for _, coding := range []string{
			"", "-optimize -quality 100", "-quality 5", "-restart 1", "-restart 3B", "-progressive", "-progressive -restart 2B -quality 95",
			"-restart 5B -scans " + oneScanEach,
		} {
			if strings.Contains(channels, "gray") && strings.Contains(coding, "scans") {
				continue
			}
			for _, size := range [][2]int{{3, 1}, {64, 48}, {101, 67}} {
				wantLibjpegsPixels(t, fmt.Sprint(channels, " ", coding, size), encode(t, size[0], size[1], channels+" "+coding))
			}
		}
	}
}

func TestPeerLibjpegReadsQuirksTheSameWay(t *testing.T) {
	file := encode(t, 165, 123, "-sample 2x1 -restart 2B")
	for name, quirk := range harmlessQuirks {
		wantLibjpegsPixels(t, name, quirk(file))
	}
	third, fourth := at(file, restart0+2), at(file, restart0+3)
	for name, changed := range map[string][]byte{
		"a stuffed byte before a restart": insert(file, third, "\xff\x00"),
		"stray bytes before a restart":    insert(file, third, "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x12\x34"),
		"fill bytes before a restart":     insert(file, third, "\xff\xff"),
		"a restart twice":                 insert(file, third, "\xff\xd2"),
		"a restart with a wrong number":   overwrite(file, third, "\xff\xd6"),
		"a lost restart":                  slices.Concat(file[:third], file[third+2:]),
		"a lost interval":                 slices.Concat(file[:third], file[fourth:]),
		"an interval that ends early":     slices.Concat(file[:third-3], file[third:]),
		"the last bytes lost":             slices.Concat(file[:len(file)-5], file[len(file)-2:]),
		"the last interval lost":          file[:len(file)-150],
	} {
		wantLibjpegsPixels(t, name, changed)
	}
	progressive := encode(t, 165, 123, "-progressive")
	wantLibjpegsPixels(t, "progressive, without an end marker", progressive[:len(progressive)-2])
	if _, err := pixels(progressive[:bytes.LastIndex(progressive, []byte{0xff, huffmanTables})]); !errors.Is(err, errCutOff) {
		t.Errorf("a progressive file without its last scan gives %v", err)
	}
}
