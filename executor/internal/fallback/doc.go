// Package fallback infers a job's devices when the NodeManager does not report them, which is
// when it runs without accelgate's Java class. Every guess that the executor makes is here:
//
//   - which FPGAs are a job's, from the timing of other jobs (fpga.go, marker.go);
//   - which GPUs are a container's, from the NodeManager's web service (gpus.go, web.go, socket.go);
//   - which devices YARN manages at all, from yarn-site.xml (managed.go, site.go).
//
// XML and network answers are parsed in a child process that has dropped root (query.go).
package fallback

import "accelgate/internal/hadoop/hadoopconf"

// UseClass is the fix for every failure of inference.
const UseClass = "the node's operator can set " + hadoopconf.KeyExecutorClass + " to " + hadoopconf.AccelgateExecutorClass +
	", which reports each job's devices exactly"
