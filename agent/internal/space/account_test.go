package space

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
)

// holder is an account with the bytes that it has stored.
type holder struct {
	*Account
	stored int64
}

func newHolders(limit int64, count int) (all []*holder) {
	pool := &Quota{Limit: func() int64 { return limit }, Measure: func() (used int64) {
		for _, h := range all {
			used += h.stored
		}
		return used
	}}
	for range count {
		h := &holder{}
		h.Account = &Account{Pool: pool, Name: "the pool", Remedy: "limits.pool", Measure: func() int64 { return h.stored }}
		all = append(all, h)
	}
	return all
}

func (h *holder) fill(share Share) (err error) {
	for err = h.Claim(Step, share); err == nil; err = h.Claim(Step, share) {
		h.stored += Step
	}
	return err
}

func TestEachHolderLeavesRoomForTheNext(t *testing.T) {
	for i, h := range newHolders(64*Step, 3) {
		if err := h.fill(Half); !errors.Is(err, ErrShare) || !strings.Contains(err.Error(), "limits.pool") || h.stored != 32*Step>>i {
			t.Errorf("holder %d got %d steps: %v", i, h.stored/Step, err)
		}
	}
}

func TestWhatIsRemovedOrReclaimedCanBeClaimedAgain(t *testing.T) {
	all := newHolders(8*Step, 2)
	if err := all[0].fill(All); !errors.Is(err, ErrFull) || !errors.Is(all[1].Claim(1, Half), ErrFull) {
		t.Errorf("a full pool: %v", err)
	}
	all[1].Reclaim = func(short, _ int64) { all[0].stored -= short }
	if err := all[1].Claim(Step, Half); err != nil || all[0].stored != 6*Step {
		t.Errorf("%d steps are left: %v", all[0].stored/Step, err)
	}
}

func TestASpooledFileCountsBeforeItCanBeMeasured(t *testing.T) {
	all := newHolders(64*Step, 2)
	content, done := all[0].Spool(bytes.NewReader(make([]byte, 64*Step)), Half)
	var err error
	for err == nil {
		var n int64
		n, err = io.CopyN(io.Discard, content, 4096)
		all[1].stored += n // the pool sees the file, and its holder does not
	}
	if !errors.Is(err, ErrShare) || all[1].stored > 33*Step {
		t.Errorf("after %d steps: %v", all[1].stored/Step, err)
	}
	done()
	if err := all[0].Claim(Step, Half); err != nil {
		t.Errorf("once the file is gone: %v", err)
	}
}
