package approval

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/store"
)

// autoSends has the writes that went out under a limit of auto, by the digest of the limit's key and the proposal's id.
// A limit counts the time of each, since a token bucket would let nearly twice its count through in one period.
var autoSends = store.Holds[autoSend](store.Declare("auto-sends"))

type autoSend struct {
	Per time.Duration `json:"per"` // how long it counts
	Stamp
}

func limitPrefix(limit grant.Limit) []byte {
	return fmt.Appendf(nil, "%.16x/", sha256.Sum256([]byte(limit.Key)))
}

// ApprovedByAuto reports whether the bounds of a policy's line have approved it.
func (e *Entry) ApprovedByAuto() bool {
	return e.ApprovedBy != nil && e.ApprovedBy.Kind == api.AdvanceAuto
}

// applyAuto approves a new proposal that is inside the bounds, if each limit has room for it.
func (s *Store) applyAuto(tx *audit.Tx, e *Entry, pass *grant.Pass) error {
	if pass == nil || e.State != api.Pending || e.PersonOnly {
		return nil
	}
	for _, limit := range pass.Limits {
		sent, err := s.countSent(tx.Tx, limit, e.ID)
		promised, promisedErr := countPromised(tx.Tx, limit, e)
		if err := errors.Join(err, promisedErr); err != nil {
			return err
		}
		if sent+promised >= limit.Count {
			e.Missed = usedUp(limit)
			return nil
		}
	}
	e.approveByAuto(tx, pass)
	return nil
}

// approveByAuto is as good as e.Approvers votes.
func (e *Entry) approveByAuto(tx *audit.Tx, pass *grant.Pass) {
	by := &api.Advance{Kind: api.AdvanceAuto, By: pass.Line}
	e.State, e.ApprovedBy, e.Missed, e.AutoLimits = api.Approved, by, "", pass.Limits
	record := e.record(audit.Decision)
	record.Verdict, record.Revision, record.Preview, record.Detail = string(api.Approve), e.Revision, e.PreviewHash, "approved by "+by.String()
	record.Principal, record.Rule = "policy", pass.Line
	tx.Record(record)
}

func usedUp(limit grant.Limit) string { return limit.Words + " is used up" }

// countSent counts the writes of the limit's latest period, apart from one proposal's.
func (s *Store) countSent(tx *bolt.Tx, limit grant.Limit, except string) (count int, _ error) {
	cursor, prefix := autoSends.In(tx).Cursor(), limitPrefix(limit)
	for key, encoded := cursor.Seek(prefix); bytes.HasPrefix(key, prefix); key, encoded = cursor.Next() {
		var sent autoSend
		if err := json.Unmarshal(encoded, &sent); err != nil {
			return 0, fmt.Errorf("count the writes under %s: %w", limit.Words, err)
		}
		if string(key[len(prefix):]) != except && s.clock.surelyPassed(sent.Stamp) < limit.Per {
			count++
		}
	}
	return count, nil
}

// countPromised counts the writes that are approved under a limit and have yet to go, apart from those that e supersedes.
func countPromised(tx *bolt.Tx, limit grant.Limit, e *Entry) (count int, _ error) {
	leaving, err := superseded(tx, e)
	if err != nil {
		return 0, err
	}
	for _, row := range openRows(tx) {
		if row.State != api.Approved || leaving[row.ID] != nil {
			continue
		}
		other, err := load(tx, row.ID)
		if err != nil {
			return 0, err
		}
		under := slices.ContainsFunc(other.AutoLimits, func(l grant.Limit) bool { return l.Key == limit.Key })
		if under && !other.Sending && autoSends.In(tx).Get(append(limitPrefix(limit), other.ID...)) == nil {
			count++
		}
	}
	return count, nil
}

// spendLimits counts a write in the commit that claims it, so that writes which an outage has held back cannot go
// together with the next period's. If a limit has no room, which takes a change to the policy, the write asks a person.
func (s *Store) spendLimits(tx *audit.Tx, e *Entry) (spent bool, _ error) {
	if len(e.AutoLimits) == 0 {
		return true, nil
	}
	for _, limit := range e.AutoLimits {
		sent, err := s.countSent(tx.Tx, limit, e.ID)
		if err != nil {
			return false, err
		}
		if sent >= limit.Count {
			e.State, e.Reason = api.Pending, ""
			e.revokeAdvance(usedUp(limit))
			tx.Record(e.record(audit.Proposal))
			return false, nil
		}
	}
	err := s.sweepSends(tx.Tx)
	for _, limit := range e.AutoLimits {
		sent := autoSend{limit.Per, s.clock.stamp()}
		err = errors.Join(err, autoSends.Put(tx.Tx, string(limitPrefix(limit))+e.ID, sent))
	}
	return err == nil, err
}

// sweepSends forgets the writes that count no more. It keeps each for a day at least, in case its limit is given a longer period.
// A limit of 1,000 in a second would fill that day with rows, so only the first maxSpare are kept that long.
func (s *Store) sweepSends(tx *bolt.Tx) error {
	const keep, maxSpare = 24 * time.Hour, 1000
	var over [][]byte
	spare := 0
	err := autoSends.In(tx).ForEach(func(key, encoded []byte) error {
		var sent autoSend
		err := json.Unmarshal(encoded, &sent)
		if passed := s.clock.surelyPassed(sent.Stamp); err == nil && passed >= sent.Per {
			spare++
			if passed >= keep || spare > maxSpare {
				over = append(over, bytes.Clone(key))
			}
		}
		return err
	})
	for _, key := range over {
		err = errors.Join(err, autoSends.In(tx).Delete(key))
	}
	return err
}

// revokeAdvance takes away an approval in advance. If it was auto's, missed says which bound no longer holds.
func (e *Entry) revokeAdvance(missed string) {
	e.ApprovedBy, e.AutoLimits = nil, nil
	if missed != "" {
		e.Missed = missed
	}
}
