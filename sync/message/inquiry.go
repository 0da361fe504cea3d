package message

import (
	"bytes"
	"compress/flate"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
)

// Inquiries are the commands that look into a node. Only its signer can read the result of one.
const (
	KindDoctor    Kind = "doctor"    // no body
	KindJournal   Kind = "journal"   // Journal
	KindConfig    Kind = "config"    // Config
	KindInventory Kind = "inventory" // no body
	KindExec      Kind = "exec"      // Exec
)

// KindRunSchedule starts a run of the schedule that its Target names.
const KindRunSchedule Kind = "run-schedule"

// KindResult is from a node, within the answer to an inquiry.
const KindResult Kind = "result"

// OnlyReads reports whether the kind is an inquiry that changes nothing, and so may come in any order.
func (k Kind) OnlyReads() bool {
	return slices.Contains([]Kind{KindDoctor, KindJournal, KindConfig, KindInventory, KindStandingList}, k)
}

// IsInquiry reports whether the kind is one of the inquiries.
func (k Kind) IsInquiry() bool { return k.OnlyReads() || k == KindExec }

// Journal asks for the end of a node's own log.
type Journal struct {
	Lines int   `json:"lines,omitempty"` // how many entries at most
	Since int64 `json:"since,omitempty"` // their greatest age, in seconds
}

// Config asks for a node's configuration.
type Config struct {
	Defaults bool `json:"defaults,omitempty"` // also the keys that have their default values
}

// Exec runs a command in a task.
type Exec struct {
	Task    string   `json:"task"`
	Args    []string `json:"args"`
	Timeout int64    `json:"timeout,omitempty"` // in seconds
}

// Scheduled is the result of KindRunSchedule.
type Scheduled struct {
	Task string `json:"task"`
}

// MaxResult bounds the JSON of an inquiry's result.
const MaxResult = 1 << 20

// resultOf is the body of a KindResult. Its id is the inquiry's, and its data is the result as deflated JSON.
type resultOf struct {
	Kind Kind `json:"kind"`
}

// SealResult signs the result of an inquiry, and encrypts it to the key that asked. The hub can neither read nor forge it.
func (s Signer) SealResult(inquiry Message, result any, asker Key) ([]byte, error) {
	encoded, err := json.Marshal(result)
	if err != nil {
		return nil, err
	}
	if len(encoded) > MaxResult {
		return nil, fmt.Errorf("its result has %d bytes, and one can have %d", len(encoded), MaxResult)
	}
	var deflated bytes.Buffer
	deflater, _ := flate.NewWriter(&deflated, flate.DefaultCompression) // the level is valid
	_, _ = deflater.Write(encoded)                                      // to memory
	_ = deflater.Close()
	signed, err := s.Sign(Message{Fleet: inquiry.Fleet, To: Hub, Kind: KindResult, ID: inquiry.ID}, resultOf{inquiry.Kind}, deflated.Bytes())
	if err != nil {
		return nil, err
	}
	return Encrypt(signed, inquiry.Fleet, asker)
}

// OpenResult returns the JSON that SealResult was given, if one of the node's keys signed it for that very inquiry.
// The error is ForOldKey if another key asked.
func (s Signer) OpenResult(inquiry Message, sealed []byte, node ...Key) (json.RawMessage, error) {
	signed, err := Decrypt(sealed, inquiry.Fleet, s.DecryptionKey())
	if err != nil {
		return nil, err
	}
	for _, key := range node {
		of, o, err := Read[resultOf](signed, inquiry.Fleet, Hub, KindResult, key)
		if errors.Is(err, WronglySigned) {
			continue
		}
		if err != nil || o.ID != inquiry.ID || of.Kind != inquiry.Kind {
			return nil, Misaddressed
		}
		encoded, err := io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(o.Bytes)), MaxResult))
		if err != nil || !json.Valid(encoded) {
			return nil, Malformed
		}
		return encoded, nil
	}
	return nil, WronglySigned
}
