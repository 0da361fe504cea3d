package link_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/backup"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/sync/hub"
	"github.com/hutch/hutch/sync/link"
)

func TestRecordsThatNeitherEndHoldsRaiseAnAlarmWithAWayOn(t *testing.T) {
	w := newWorld(t)
	w.keep = 100
	w.online()
	var file bytes.Buffer
	must(t, backup.Source{Kind: backup.Hub, Dir: w.hubDir, View: w.hub.View}.Write(&file))
	w.addRecords(1500)
	w.eventually("the node has pruned them", func() bool {
		seal, _ := w.log.Seal()
		return seal.Pruned.Size > 0
	})
	w.stopHub()
	from, err := backup.Open(&file)
	must(t, err)
	_, err = from.Restore(backup.Target{Dir: w.hubDir, Replace: true, NewEpoch: func(dir home.Dir) error {
		_, err := hub.NewEpoch(dir)
		return err
	}})
	must(t, err)
	w.startHub()
	w.eventually("there is an alarm", func() bool { return strings.Contains(w.link.Status().Alarm, "join again") })

	// A new epoch is no way around an alarm.
	w.stopLink()
	dir := home.Dir(w.dir)
	must(t, w.member.Save(dir))
	_, err = link.NewEpoch(dir)
	must(t, err)
	w.member, err = link.Joined(dir)
	must(t, err)
	w.startLink()
	w.eventually("the hub refuses", func() bool { return strings.Contains(w.link.Status().Refused, "alarm") })

	w.stopLink()
	w.invite()
	w.online()
}
