package accel

import (
	"encoding/json"
	"fmt"
	"sort"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/hutch/hutch/accel/tensor"
	"github.com/hutch/hutch/internal/errno"
)

// vAccel's image calls write into the caller's buffers, which are 512 bytes in its examples. A longer result is shortened, and
// says so. The size of a buffer includes the NUL at its end.

// fitText cuts words at the end of a line if it can, and adds a line that tells of the rest.
func fitText(words string, size int64) ([]byte, error) {
	if words == "" || int64(len(words)) < size {
		return []byte(words), nil
	}
	const note = "\n[%d more bytes]"
	end := int(size) - 1 - len(fmt.Sprintf(note, len(words)))
	for end > 0 && !utf8.RuneStart(words[end]) {
		end--
	}
	if end <= 0 {
		return nil, bufferTooSmall(len(words), size)
	}
	for _, separator := range []string{"\n", " "} { // half a number would read as another
		if at := strings.LastIndex(words[:end+1], separator); at > 0 {
			end = at
			break
		}
	}
	return fmt.Appendf([]byte(words[:end]), note, len(words)-end), nil
}

// shortResult is the start of a tensor.Result's list, without the text that repeats it.
type shortResult struct {
	Omitted int             `json:"omitted"`
	Classes []tensor.Class  `json:"classes,omitempty"`
	Regions []tensor.Region `json:"regions,omitempty"`
	Boxes   []tensor.Box    `json:"boxes,omitempty"`
}

// fitJSON keeps as many findings as fit. It fails if none does, since an empty list would read as "nothing found".
func fitJSON(result *tensor.Result, size int64) ([]byte, error) {
	whole, err := json.Marshal(result)
	if err != nil || int64(len(whole)) < size {
		return whole, err
	}
	total := len(result.Classes) + len(result.Regions) + len(result.Boxes) // only one list has any
	encode := func(kept int) []byte {
		short, _ := json.Marshal(shortResult{total - kept, first(result.Classes, kept), first(result.Regions, kept), first(result.Boxes, kept)})
		return short
	}
	kept := sort.Search(total, func(kept int) bool { return int64(len(encode(kept+1))) >= size })
	if kept == 0 {
		return nil, bufferTooSmall(len(whole), size)
	}
	return encode(kept), nil
}

func first[T any](list []T, count int) []T { return list[:min(count, len(list))] }

func bufferTooSmall(length int, size int64) error {
	return errno.New(syscall.ENOSPC, "the result takes %d bytes, and its buffer has %d (pass a larger one)", length+1, size)
}
