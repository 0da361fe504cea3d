package audit

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/hutch/hutch/internal/text"
)

const (
	exportFormat = 1
	sealKind     = "checkpoint"
	maxLine      = 1 << 20
)

// Seal is the first line of an export: the signed head, and the key that verifies it. The records follow, one a line.
type Seal struct {
	Kind       string `json:"kind"`
	Format     int    `json:"format"`
	Size       int64  `json:"size"`
	Key        string `json:"key"`
	SignedHead string `json:"checkpoint"`
	Kept       string `json:"kept,omitempty"`  // an earlier signed head, which some exports have
	Pruned     Edge   `json:"pruned,omitzero"` // stands for the records before the first
}

// SealOf starts the export of a copy of a log.
func SealOf(key, signedHead string, pruned Edge, size int64) Seal {
	return Seal{Kind: sealKind, Format: exportFormat, Size: size, Key: key, SignedHead: signedHead, Pruned: pruned}
}

// Read gives visit each record of an export or a listing, with its exact bytes,
// and seal the export's first line.
func Read(lines io.Reader, seal func(Seal) error, visit func(r Record, leaf []byte) error) error {
	scanner := bufio.NewScanner(text.NewReader(lines))
	scanner.Buffer(nil, maxLine)
	number := 1
	for ; scanner.Scan(); number++ {
		line := bytes.TrimSpace(scanner.Bytes())
		if len(line) == 0 {
			continue
		}
		var r Record
		err := json.Unmarshal(line, &r)
		switch {
		case err != nil:
			err = fmt.Errorf("it is not a record as hutch audit export writes it, in UTF-8: %w", err)
		case r.Kind == sealKind:
			var s Seal
			if err = json.Unmarshal(line, &s); err == nil {
				err = seal(s)
			}
		default:
			err = visit(r, line)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d: it is longer than any record (make the file with hutch audit export)", number)
	}
	return scanner.Err()
}

// Verify hashes an export anew, and checks it against its own signed heads and
// the kept ones, which show a log that was cut or rewritten since. A key that
// is given must be the export's. It returns the seal, with the verified size.
func Verify(export io.Reader, key string, kept ...string) (Seal, error) {
	var seal Seal
	var heads []tlog.Tree // the first is the export's own
	var tree Edge
	err := Read(export, func(s Seal) error {
		switch {
		case heads != nil:
			return errors.New("a second export starts here")
		case s.Format != exportFormat:
			return fmt.Errorf("the export has format %d, and this hutch reads %d", s.Format, exportFormat)
		case key != "" && key != s.Key:
			return fmt.Errorf("the export is signed by %s, not by the key given", s.Key)
		case !s.Pruned.Whole():
			return errors.New("what stands for the pruned records is damaged")
		}
		seal, tree = s, Edge{s.Pruned.Size, slices.Clone(s.Pruned.Roots)}
		kept = append([]string{s.SignedHead}, kept...)
		if s.Kept != "" {
			kept = append(kept, s.Kept)
		}
		for _, signed := range kept {
			head, err := openSignedHead(signed, s.Key)
			if err != nil {
				return fmt.Errorf("a checkpoint does not hold: %w", err)
			}
			if tree.Size > 0 && head.N <= tree.Size {
				return fmt.Errorf("a checkpoint ends at record %d, and those up to %d are pruned (verify the hub's copy)", head.N, tree.Size)
			}
			heads = append(heads, head)
		}
		return nil
	}, func(r Record, leaf []byte) error {
		if heads == nil {
			return errors.New("the checkpoint that starts an export is missing (make the file with hutch audit export)")
		}
		tree.add(leaf)
		if r.Seq != uint64(tree.Size) {
			return fmt.Errorf("record %d is missing, and record %d stands in its place", tree.Size, r.Seq)
		}
		if tree.Size > heads[0].N {
			return fmt.Errorf("record %d is not signed", r.Seq)
		}
		if slices.ContainsFunc(heads, func(head tlog.Tree) bool { return head.N == tree.Size && head.Hash != tree.root() }) {
			return fmt.Errorf("the log was changed: records 1 to %d do not match their signed checkpoint", tree.Size)
		}
		return nil
	})
	if err != nil {
		return seal, err
	}
	if heads == nil {
		return seal, errors.New("the export is empty")
	}
	for _, head := range heads {
		if head.N > tree.Size {
			return seal, fmt.Errorf("the log was cut: it ends at record %d, and a signed checkpoint covers %d", tree.Size, head.N)
		}
	}
	seal.Size = tree.Size
	return seal, nil
}
