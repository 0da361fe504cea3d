package accel

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"unicode/utf8"

	"github.com/hutch/hutch/accel/tensor"
)

// crowd is a result of count boxes.
func crowd(label string, count int) *tensor.Result {
	result := new(tensor.Result)
	for i := range count {
		result.Boxes = append(result.Boxes, tensor.Box{Label: label, Score: 0.5, X: 100 + i, Y: 200, Width: 30, Height: 40})
		result.Text += fmt.Sprintf("%d 200 30 40 0.50 %s\n", 100+i, label)
	}
	result.Text = strings.TrimSpace(result.Text)
	return result
}

func TestTextThatIsCutSaysSo(t *testing.T) {
	for _, c := range []struct {
		words string
		size  int64
		want  string
	}{
		{"tabby", 6, "tabby"},
		{"", 0, ""},
		{"Bed 1: 06:30\nBed 2: 18:00\nBed 3: 21:15", 38, "Bed 1: 06:30\n[26 more bytes]"},
		{"the meter reads 1234567890 litres an hour", 38, "the meter reads\n[26 more bytes]"},
		{strings.Repeat("水", 10), 25, "水水\n[24 more bytes]"},
	} {
		equal(t, c.words, string(must(fitText(c.words, c.size))), c.want)
	}
	_, err := fitText("tabby", 5)
	failsWith(t, err, syscall.ENOSPC, "takes 6 bytes, and its buffer has 5")
}

func TestAResultFitsABufferOfAnySizeOrFails(t *testing.T) {
	result := crowd("猫", 12)
	whole := must(json.Marshal(result))
	for size := range int64(len(whole) + 2) {
		if words, err := fitText(result.Text, size); err != nil {
			equal(t, "room for some text", size > 20, false)
		} else if kept, _, _ := strings.Cut(string(words), "\n["); int64(len(words)) >= size || !utf8.Valid(words) ||
			kept != result.Text && string(words) != fmt.Sprintf("%s\n[%d more bytes]", result.Text[:len(kept)], len(result.Text)-len(kept)) {
			t.Errorf("%d bytes got %q", size, words)
		}

		encoded, err := fitJSON(result, size)
		if err != nil {
			failsWith(t, err, syscall.ENOSPC, "larger one")
			equal(t, "room for a box", size > 120, false)
			continue
		}
		var short shortResult
		check(json.Unmarshal(encoded, &short))
		kept := len(short.Boxes)
		if int64(len(encoded)) >= size || kept == 0 || kept+short.Omitted != 12 || !slices.Equal(short.Boxes, result.Boxes[:kept]) {
			t.Errorf("%d bytes got %s", size, encoded)
		}
		equal(t, "room for another box", short.Omitted > 0 && size-int64(len(encoded)) > 90, false)
	}
	equal(t, "a result that fits", string(must(fitJSON(result, int64(len(whole)+1)))), string(whole))
}
