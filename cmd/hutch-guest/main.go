// Command hutch-guest is PID 1 in a task's VM, and the task's way to ask hutch for things.
package main

import (
	"os"

	"github.com/hutch/hutch/vm/guest"
)

func main() { os.Exit(guest.Main(os.Args[1:])) }
