// Command hutch runs tasks in small VMs. It is both the node and its client.
package main

import (
	"os"

	"github.com/hutch/hutch/agent/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
