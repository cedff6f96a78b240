// Command rke builds and looks after a Kubernetes cluster on hosts that have sshd and Docker.
package main

import (
	"os"

	"rke/cmd"
)

func main() { os.Exit(cmd.Main(os.Args)) }
