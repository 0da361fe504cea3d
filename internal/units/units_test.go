package units

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
)

func TestSpellings(t *testing.T) {
	for _, row := range []struct {
		value pflag.Value
		want  string
		typed []string
	}{
		{new(Size), "256MiB", []string{"256m", "256MB", "256Mi", " 256 MiB ", "256\u00a0mib", "0.25G", "0256M", "268435456B"}},
		{new(Size), "1536MiB", []string{"1.5G"}},
		{new(Size), "0", []string{"0", "0MiB"}},
		{new(Duration), "10m", []string{"10m", "10 min", "10 Minutes", "600s"}},
		{new(Duration), "1h30m", []string{"1h30m", "1h 30m", "1.5h"}},
		{new(Duration), "48h", []string{"2d"}},
		{new(Duration), "0", []string{"0", "0s"}},
	} {
		for _, typed := range row.typed {
			if err := row.value.Set(typed); err != nil || row.value.String() != row.want {
				t.Errorf("%s %q: got %s, %v", row.value.Type(), typed, row.value, err)
			}
		}
	}
}

func TestMistakesGetARemedy(t *testing.T) {
	for value, mistakes := range map[pflag.Value]map[string]string{
		new(Size): {
			"256": "did you mean 256MiB?", "2": "did you mean 2GiB?", "268435456": "did you mean 256MiB?", "256MBi": "did you mean 256MiB?",
			"1x": "use KiB", "-1G": "not a size", "1,5G": "such as", "": "not a size", "1G2M": "not a size", "99999999999T": "too large",
			strings.Repeat("9", 1e4) + "B": "not a size",
		},
		new(Duration): {
			"30": "did you mean 30s or 30m?", "1h30": "did you mean 1h30s or 1h30m?", "10 minuts": "did you mean 10m?", "1y": "use s, m, h or d",
			"-1s": "not a duration", "1:30": "not a duration", "": "not a duration", "999999d": "too long", "99999d99999d": "too long",
		},
	} {
		for typed, want := range mistakes {
			if err := value.Set(typed); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s %.20q: got %v, want %q", value.Type(), typed, err, want)
			}
		}
	}
}

func TestTextLosesNothing(t *testing.T) {
	for _, n := range []int64{0, 1, 1500, 1 << 20, 1<<40 + 1, int64(10 * time.Second), int64(time.Hour + time.Second), math.MaxInt64} {
		var size Size
		var duration Duration
		sizeText, _ := Size(n).MarshalText()
		durationText, _ := Duration(n).MarshalText()
		if size.UnmarshalText(sizeText) != nil || duration.UnmarshalText(durationText) != nil || int64(size) != n || int64(duration) != n {
			t.Errorf("%d came back from %s and %s as %d and %d", n, sizeText, durationText, size, duration)
		}
	}
}
