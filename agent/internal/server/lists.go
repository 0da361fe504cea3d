package server

import (
	"bufio"
	"encoding/json"
	"errors"
)

// sendEach writes an array whose items are completed one at a time, so that the node never holds all their results.
func sendEach[Item any](c *call, items []Item, complete func(Item) Item) error {
	c.SetType("application/json")
	out := bufio.NewWriterSize(c, 32<<10)
	encoder := json.NewEncoder(out)
	_ = out.WriteByte('[') // a failure stays, and Flush reports it
	for i, item := range items {
		if i > 0 {
			_ = out.WriteByte(',')
		}
		if err := encoder.Encode(complete(item)); err != nil {
			return err
		}
	}
	_, err := out.WriteString("]\n")
	return errors.Join(err, out.Flush())
}
