package console

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/hutch/hutch/internal/audit"
)

// verifier does what hutch audit verify does, in the background: a long log takes a while.
type verifier struct {
	log *audit.DB

	mu   sync.Mutex
	last Verification
}

func (l *local) Verification(_ string, again bool) (Verification, error) {
	const goodFor = time.Hour
	v := &l.verifier
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.last.State != checking && (again || time.Since(v.last.Time) > goodFor) {
		v.last = Verification{State: checking}
		go v.verify()
	}
	return v.last, nil
}

// verify ends with an error if the node closes its database meanwhile.
func (v *verifier) verify() {
	export := piped(v.export)
	defer export.Close()
	seal, err := audit.Verify(export, "")
	result := Verification{State: verified, Records: seal.Size, Key: seal.Key, Time: time.Now()}
	if err != nil {
		result.State, result.Problems = failed, []string{err.Error()}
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
