package link

import (
	"encoding/json"
	"errors"
	"slices"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/sync/message"
)

// EraseWaiting drops the accepted commands that hold a task, a config or data, and the deployments. The hub gets no answer to them.
func EraseWaiting(tx *bolt.Tx) error {
	var ids []string
	err := accepted.In(tx).ForEach(func(id, encoded []byte) error {
		var c pendingCommand
		carriers := []message.Kind{message.KindDispatch, message.KindApply, message.KindPush, message.KindBroker, message.KindRemove}
		if json.Unmarshal(encoded, &c) != nil || slices.Contains(carriers, c.Message.Kind) {
			ids = append(ids, string(id))
		}
		return nil
	})
	for _, id := range ids {
		err = errors.Join(err, accepted.In(tx).Delete([]byte(id)))
	}
	return errors.Join(err, statements.Empty(tx))
}
