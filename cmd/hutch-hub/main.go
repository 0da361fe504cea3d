// Command hutch-hub is the server behind hutch hub serve. It is apart so that the node does not carry the hub.
package main

import (
	"os"

	"github.com/hutch/hutch/sync/hub/daemon"
)

func main() { os.Exit(daemon.Main(os.Args[1:])) }
