// Package units reads and writes sizes and durations as people spell them.
package units

import (
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"github.com/hutch/hutch/internal/text"
)

// Size is a number of bytes. Every unit is binary: 1MB and 1MiB are the same.
type Size int64

const (
	KiB Size = 1 << (10 * (iota + 1))
	MiB
	GiB
	tib
)

// maxSpelling is longer than any size or duration that fits 64 bits needs to be.
const maxSpelling = 64

var sizeUnits = []struct {
	size      Size
	name      string
	spellings string
}{
	{tib, "TiB", "t tb ti tib terabyte terabytes"},
	{GiB, "GiB", "g gb gi gib gigabyte gigabytes"},
	{MiB, "MiB", "m mb mi mib megabyte megabytes"},
	{KiB, "KiB", "k kb ki kib kilobyte kilobytes"},
	{1, "B", "b byte bytes"},
}

// quantity matches a number and the word after it.
var quantity = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)[\s\pZ]*(\pL*)[\s\pZ]*`)

// ParseSize reads a size such as 256MiB, 256m, 256MB, "256 Mi" or 1.5G. Only 0 needs no unit.
func ParseSize(s string) (Size, error) {
	s = strings.TrimSpace(s)
	if s == "0" {
		return 0, nil
	}
	match := quantity.FindStringSubmatch(s)
	if len(s) > maxSpelling || match == nil || match[0] != s {
		return 0, fmt.Errorf("%q is not a size (write a number and a unit, such as 256MiB or 1.5GiB)", text.Clip(s, maxSpelling))
	}
	number, word := match[1], match[2]
	if word == "" {
		return 0, fmt.Errorf("size %s has no unit (did you mean %s?)", s, likelySize(number))
	}
	for _, unit := range sizeUnits {
		if spelled(word, unit.spellings) {
			size, ok := scale(number, int64(unit.size))
			if !ok {
				return 0, fmt.Errorf("size %s is too large", s)
			}
			return Size(size), nil
		}
	}
	for _, unit := range sizeUnits {
		if strings.EqualFold(word[:1], unit.name[:1]) {
			return 0, fmt.Errorf("size %s has an unknown unit (did you mean %s%s?)", s, number, unit.name)
		}
	}
	return 0, fmt.Errorf("size %s has an unknown unit (use KiB, MiB or GiB, as in %sMiB)", s, number)
}

// likelySize guesses the unit that a bare number was meant to have.
func likelySize(number string) string {
	switch n, _ := scale(number, 1); {
	case n < 16:
		return number + "GiB"
	case n < int64(MiB):
		return number + "MiB"
	default:
		return Size(n).String()
	}
}

func spelled(word, spellings string) bool {
	return strings.Contains(" "+spellings+" ", " "+strings.ToLower(word)+" ")
}

// scale multiplies a decimal number by unit exactly, and reports whether the result fits.
func scale(number string, unit int64) (int64, bool) {
	exact, ok := new(big.Rat).SetString(number)
	if !ok {
		return 0, false
	}
	exact.Mul(exact, big.NewRat(unit, 1))
	whole := new(big.Int).Quo(exact.Num(), exact.Denom())
	return whole.Int64(), whole.IsInt64()
}

// String uses the largest unit that loses nothing.
func (s Size) String() string {
	for _, unit := range sizeUnits {
		if s != 0 && s%unit.size == 0 {
			return strconv.FormatInt(int64(s/unit.size), 10) + unit.name
		}
	}
	return "0"
}

// Rounded is for people: it has one decimal, in the largest unit up to GiB that it reaches.
func (s Size) Rounded() string {
	for _, unit := range []Size{GiB, MiB, KiB} {
		if s >= unit {
			return fmt.Sprintf("%.1f%s", float64(s)/float64(unit), unit.String()[1:])
		}
	}
	return fmt.Sprint(int64(s), "B")
}

func (s Size) MarshalText() ([]byte, error)     { return []byte(s.String()), nil }
func (s *Size) UnmarshalText(data []byte) error { return s.Set(string(data)) }

// Type names the value in a flag's help.
func (*Size) Type() string { return "size" }

// Set parses a flag.
func (s *Size) Set(value string) error {
	size, err := ParseSize(value)
	if err == nil {
		*s = size
	}
	return err
}
