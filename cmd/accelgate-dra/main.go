// Accelgate-dra offers a node's GPUs and FPGAs to Kubernetes, by Dynamic Resource Allocation.
package main

import (
	"os"

	"accelgate/internal/kubernetes"
)

func main() { os.Exit(kubernetes.Main(os.Args)) }
