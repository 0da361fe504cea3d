package store

import (
	"bytes"
	"encoding/json"
)

// shapes has, by bucket, the test of whether a value is one of its own.
var shapes = map[Bucket]func(value []byte) bool{Meta: anyRow} // nothing looks up a stray key in Meta

func anyRow([]byte) bool { return true }

// Holds says that a bucket's values are T in JSON. Call it for a package-level variable.
// Only such a bucket is salvaged from the commit before the last: an unfinished commit may have put another bucket's rows in its pages.
func Holds[T any](b Bucket) Bucket {
	shapes[b] = func(value []byte) bool {
		decoder := json.NewDecoder(bytes.NewReader(value))
		decoder.DisallowUnknownFields()
		return decoder.Decode(new(T)) == nil
	}
	return b
}

func (b Bucket) fits(value []byte) bool { return shapes[b] != nil && shapes[b](value) }
