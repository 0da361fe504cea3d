package protocol

import (
	"bytes"
	"encoding/json"
)

// HasUniqueKeys reports whether a body is one JSON value in which no object repeats a key.
func HasUniqueKeys(body []byte) bool {
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	return json.Valid(body) && checkUniqueKeys(decoder) == nil
}
