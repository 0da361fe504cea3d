package daemon

import (
	"fmt"
	"testing"
)

func TestOnlyUnchangedPartsOfTheProgramAreUnmapped(t *testing.T) {
	const smaps = `1000-2000 r-xp 00000000 fe:00 7 /usr/bin/hutch (deleted)
Anonymous: 0 kB
VmFlags: rd ex mr mw me
2000-3000 r--p 00001000 fe:00 7 /usr/bin/hutch (deleted)
Anonymous: 0 kB
3000-4000 r--p 00002000 fe:00 7 /usr/bin/hutch (deleted)
Anonymous: 4 kB
4000-5000 rw-p 00003000 fe:00 7 /usr/bin/hutch (deleted)
Anonymous: 0 kB
5000-6000 ---p 00000000 00:00 0
Anonymous: 0 kB
6000-7000 r--s 00000000 fe:00 8 /var/lib/hutch/hutch.db
Anonymous: 0 kB
`
	if got := fmt.Sprint(unchangedParts(smaps, 0x1800)); got != "[{4096 8192 fe:00 7} {8192 12288 fe:00 7}]" {
		t.Error(got)
	}
	unmapProgram() // and this process lives on
}
