package cron

import (
	"strings"
	"testing"
	"time"
)

func TestTimesComeOnceEach(t *testing.T) {
	const layout = "2006-01-02 15:04 -0700"
	for _, c := range []struct{ line, zone, after, want string }{
		{"0 6 * * *", "Asia/Kolkata", "2026-06-01 00:30 +0000", "06-02 06:00 +0530, 06-03 06:00 +0530"},
		{"30 2 * * *", "Europe/Berlin", "2026-03-28 12:00 +0100", "03-29 03:00 +0200, 03-30 02:30 +0200"},
		{"0,30 2,3 * * *", "Europe/Berlin", "2026-03-28 12:00 +0100", "03-29 03:00 +0200, 03-29 03:30 +0200"},
		{"30 2 * * *", "Europe/Berlin", "2026-10-24 12:00 +0200", "10-25 02:30 +0200, 10-26 02:30 +0100"},
		{"30 2 * * *", "Europe/Berlin", "2026-10-25 02:10 +0100", "10-26 02:30 +0100"},
		{"30 * * * *", "Europe/Berlin", "2026-10-25 02:00 +0200", "10-25 02:30 +0200, 10-25 02:30 +0100, 10-25 03:30 +0100"},
		{"30 1 * * *", "America/New_York", "2026-10-31 12:00 -0400", "11-01 01:30 -0400, 11-02 01:30 -0500"},
		{"@Daily", "America/Santiago", "2026-09-05 12:00 -0400", "09-06 01:00 -0300, 09-07 00:00 -0300"},
		{"0 6 * * 7", "UTC", "2026-06-01 00:00 +0000", "06-07 06:00 +0000"},
		{" 00  06 * *\tSat-Sun\n", "UTC", "2026-06-01 00:00 +0000", "06-06 06:00 +0000, 06-07 06:00 +0000, 06-13 06:00 +0000"},
		{"0 0 29 feb *", "UTC", "2026-06-01 00:00 +0000", "02-29 00:00 +0000"},
	} {
		zone, err := Zone(c.zone)
		if err != nil {
			t.Fatal(err)
		}
		times, err := Parse(c.line, zone)
		if err != nil {
			t.Fatal(err)
		}
		at, _ := time.Parse(layout, c.after)
		var got []string
		for range strings.Count(c.want, ",") + 1 {
			at = times.Next(at)
			got = append(got, at.Format("01-02 15:04 -0700"))
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%q in %s after %s: got %q, want %s", c.line, c.zone, c.after, got, c.want)
		}
	}
}

func TestFaultyTimesGetARemedy(t *testing.T) {
	for line, want := range map[string]string{
		"": "has 0", "06:00": `as in "0 6 * * *"`, "0 0 6 * * *": "has 6", "0 24 * * *": "above maximum", "0 six * * *": "from six (write",
		"0 0 30 2 *": "never comes", ", * * * *": "cron time", "*/90 * * * *": "use every:", "@every 5m": "use every:", "@reboot": "@reboot",
		"TZ=UTC": "timezone:", "CRON_TZ=UTC 0 6 * * *": "timezone:", strings.Repeat("1,", 200) + "1 * * * *": "longer",
	} {
		if _, err := Parse(line, time.UTC); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", line, err, want)
		}
	}
}
