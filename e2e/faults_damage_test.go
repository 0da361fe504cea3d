//go:build faults

package e2e

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/testboard"
)

// newestMetaPage returns the block of bbolt's latest commit.
func newestMetaPage(disk *testboard.Disk) []int64 {
	const magic, txid = "\xed\xda\x0c\xed", 64
	var newest uint64
	commitOf := func(block []byte) uint64 {
		if string(block[16:20]) != magic {
			return 0
		}
		return binary.LittleEndian.Uint64(block[txid:])
	}
	disk.Find(func(block []byte) bool {
		newest = max(newest, commitOf(block))
		return false
	})
	return disk.Find(func(block []byte) bool { return commitOf(block) == newest })
}

func holding(text string) func(*testboard.Disk) []int64 {
	return func(disk *testboard.Disk) []int64 {
		return disk.Find(func(block []byte) bool { return bytes.Contains(block, []byte(text)) })
	}
}

// damagedBlocks cuts the power while a write waits for its reply, and zeroes blocks that the disk had flushed.
func damagedBlocks(t *testing.T, b *boardNode) {
	b.boot()
	for round, damage := range []struct {
		what           string
		blocks         func(*testboard.Disk) []int64
		repairs, boots int // so far; the first template came from the trial of KVM, which is no task
	}{
		{"the database's newest meta page", newestMetaPage, 1, 0},
		{"the pages with the write's intent", holding(`"sending":true`), 2, 0},
		{"the text of the template's kernel", holding("Kernel panic - not syncing"), 2, 1},
	} {
		path := fmt.Sprint("/hold/", round)
		id := b.shopTask("checkpoints: false", "post "+path[1:])
		b.shop.await("POST", path)
		b.board.Load().Cut()
		b.disk.LoseCache(0, seeded(t))
		blocks := damage.blocks(b.disk)
		if len(blocks) == 0 {
			t.Fatalf("no block holds %s", damage.what)
		}
		for _, block := range blocks {
			b.disk.Zero(block)
		}
		b.shop.open(path)
		b.boot()

		eventually(t, "the task has ended", func() bool { return b.task(id).ExitCode != nil })
		b.ok("rewind", id, "0")
		eventually(t, "it has met its write again", func() bool {
			return b.task(id).ExitCode != nil || slices.ContainsFunc(b.proposalsOfTask(id), func(p proposal) bool { return p.State == "pending" })
		})
		b.ok("cancel", id)
		b.shop.wantWrites(path, 1)
		contains(t, b.finalLog(b.shopTask("checkpoints: false", fmt.Sprint("post after/", round))), "status 200")
		b.ok("audit", "verify")
		equal(t, "repairs", len(b.audited("node", "repaired")), damage.repairs)
		boots := slices.DeleteFunc(b.audit("task"), func(r record) bool { return !strings.Contains(r.Detail, ", booted") })
		equal(t, "boots of a template", len(boots), damage.boots)
		t.Logf("with %s zeroed (%d blocks), the node came back by itself, sent nothing twice and ran the next task", damage.what, len(blocks))
	}
}
