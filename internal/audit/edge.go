package audit

import (
	"math/bits"
	"slices"

	"golang.org/x/mod/sumdb/tlog"
)

// Edge is all that is needed to extend a tree: the roots of its full subtrees, largest first.
type Edge struct {
	Size  int64       `json:"size"`
	Roots []tlog.Hash `json:"roots,omitempty"`
}

// Whole reports whether the edge has the roots that its size calls for.
func (e Edge) Whole() bool { return e.Size >= 0 && len(e.Roots) == bits.OnesCount64(uint64(e.Size)) }

func (e *Edge) add(leaf []byte) {
	hash := tlog.RecordHash(leaf)
	for n := e.Size; n&1 == 1; n >>= 1 {
		last := len(e.Roots) - 1
		hash, e.Roots = tlog.NodeHash(e.Roots[last], hash), e.Roots[:last]
	}
	e.Roots = append(e.Roots, hash)
	e.Size++
}

func (e Edge) root() tlog.Hash {
	hash := e.Roots[len(e.Roots)-1]
	for _, left := range slices.Backward(e.Roots[:len(e.Roots)-1]) {
		hash = tlog.NodeHash(left, hash)
	}
	return hash
}

// edgeIndexes are where a tree of a size stores the roots of its edge.
func edgeIndexes(size int64) (indexes []int64) {
	for level := bits.Len64(uint64(size)) - 1; level >= 0; level-- {
		if size>>level&1 == 1 {
			indexes = append(indexes, tlog.StoredHashIndex(level, size>>level-1))
		}
	}
	return indexes
}
