package nodeconsole

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/console"
)

// verifier does what hutch audit verify does, in the background: a long log takes a while.
type verifier struct {
	log *audit.DB

	mu   sync.Mutex
	last console.Verification
}

func (b *backend) Verification(_ string, again bool) (console.Verification, error) {
	const goodFor = time.Hour
	v := &b.verifier
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.last.State != console.Checking && (again || time.Since(v.last.Time) > goodFor) {
		v.last = console.Verification{State: console.Checking}
		go v.verify()
	}
	return v.last, nil
}

// verify ends with an error if the node closes its database meanwhile.
func (v *verifier) verify() {
	export := console.Piped(v.export)
	defer export.Close()
	seal, err := audit.Verify(export, "")
	result := console.Verification{State: console.Verified, Records: seal.Size, Key: seal.Key, Time: time.Now()}
	if err != nil {
		result.State, result.Problems = console.Failed, []string{err.Error()}
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.last = result
}

func (v *verifier) export(to io.Writer) error {
	seal, err := v.log.Seal()
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(to, 32<<10)
	return errors.Join(json.NewEncoder(out).Encode(seal), v.log.Each(seal.Pruned.Size, seal.Size, func(record []byte) error {
		_, err := out.Write(append(record, '\n'))
		return err
	}), out.Flush())
}
