// Package bench is what the two sides of make bench's inference part share.
// Each is a process that stays up, and times the calls that its input names.
package bench

import (
	"bufio"
	"fmt"
	"hash/crc32"
	"os"
	"time"

	"github.com/hutch/hutch/accel/tensor"
)

// Side makes the calls.
type Side struct {
	Picture func(file []byte) ([]tensor.Region, error)
	Tensor  func(tensor.Tensor) ([]byte, error)
	Drop    func(payload []byte) error // sends it to the node, which discards it, to time the channel alone
}

// Serve reads lines of "picture", "tensor BATCH WIDTH", or either after "drop-".
// It answers each with the nanoseconds taken, and a checksum of the result.
func Serve(side Side) error {
	picture, err := os.ReadFile("picture.jpg")
	if err != nil {
		return err
	}
	inputs := map[[2]int64]tensor.Tensor{}
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		var verb string
		var size [2]int64
		_, _ = fmt.Sscan(lines.Text(), &verb, &size[0], &size[1])
		if _, made := inputs[size]; !made {
			inputs[size] = stripes(size[0], size[1])
		}
		var result []byte
		var regions []tensor.Region
		began := time.Now()
		switch verb {
		case "picture":
			regions, err = side.Picture(picture)
		case "tensor":
			result, err = side.Tensor(inputs[size])
		case "drop-picture":
			err = side.Drop(picture)
		case "drop-tensor":
			err = side.Drop(inputs[size].Data)
		}
		took := time.Since(began)
		if err != nil {
			return err
		}
		fmt.Println(took.Nanoseconds(), crc32.ChecksumIEEE(fmt.Append(result, regions)))
	}
	return lines.Err()
}

func stripes(batch, width int64) tensor.Tensor {
	values := make([]float32, batch*3*48*width)
	for i := range values {
		values[i] = float32(i%7)/3 - 1
	}
	return tensor.FromFloats(values, batch, 3, 48, width)
}
