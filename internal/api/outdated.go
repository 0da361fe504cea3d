package api

import (
	"fmt"
	"slices"
)

// OutdatedNote warns that a look into a task which has ended does not show its last state, or returns "".
func OutdatedNote(task Task, checkpoints []Checkpoint) string {
	for _, c := range slices.Backward(checkpoints) {
		switch {
		case c.Damage != "":
		case c.Final || !task.State.Ended():
			return ""
		default:
			return fmt.Sprintf("this is as of checkpoint %s (step %d): the task ran on after that, and its later changes were not saved", c.Name, c.Step)
		}
	}
	return ""
}
