package qemu

import (
	"cmp"
	"context"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/vm/channel"
	"github.com/hutch/hutch/vm/internal/conformance"
)

// failure runs a script that must fail soon, and returns the reason that its task would be given.
func failure(t *testing.T, g conformance.Guest, script string) string {
	t.Helper()
	defer time.AfterFunc(time.Minute, g.Close).Stop()
	exit, err := g.Exec(channel.Exec{}, "set +e; "+script).Output(func(channel.Record) error { return nil })
	if err != nil {
		<-g.Context().Done()
		return context.Cause(g.Context()).Error()
	}
	if exit.Code == 0 {
		t.Fatal("the script succeeded")
	}
	return cmp.Or(exit.Reason, "none")
}

func TestAGuestThatFillsItsMemoryFailsAndSaysSo(t *testing.T) {
	// fill leaves that many KiB free, which is too much for the OOM killer and too little for the work.
	const fill = `fill() { fallocate -l $(($(awk '/^MemFree/ { print $2 }' /proc/meminfo) - $2))k $1; }; `
	const work = "; while :; do curl --version; git --version; done"
	for name, c := range map[string]struct {
		disk   int64
		script string
	}{
		"ShmAlone":          {0, "fallocate -l 105m /dev/shm/a; cat /dev/zero >/dev/shm/b"},
		"ShmAndTmp":         {0, "fallocate -l 100m /dev/shm/a; fill /tmp/a 1000" + work},
		"BesideADisk":       {64 << 20, "fallocate -l 100m /dev/shm/a; fill /dev/a 1000" + work},
		"SmallFiles":        {0, "fallocate -l 100m /dev/shm/a; fill /out/a 3000; seq 1500 | xargs touch" + work},
		"FilesAndProcesses": {0, "mkdir /m; mount -t tmpfs -o size=1g own /m; fill /m/a 8000; dd if=/dev/zero bs=7M | sleep 999 & :" + work},
	} {
		t.Run(name, func(t *testing.T) {
			d, spec := newDriver(t, runtime.GOARCH)
			spec.Disk = c.disk
			reason := failure(t, conformance.Start(t, d, spec), fill+c.script)
			t.Log(reason)
			if !strings.Contains(reason, "ran out of memory") || !strings.Contains(reason, "raise memory:") {
				t.Errorf("the reason is %q", reason)
			}
		})
	}
}
