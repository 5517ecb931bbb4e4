package workload

import "accelgate/devices"

// Remaining is the work that the wrapper cannot express in a spec, and passes to `accelgate-hook adopt`.
// Bundles on disk contain these JSON keys.
type Remaining struct {
	// Nodes are the device nodes that the runtime cannot create.
	Nodes []devices.Node `json:"unmade,omitempty"`
	// DeviceAllow are the nodes that the runtime may leave out of the systemd unit's DeviceAllow list.
	// systemd would revoke them at its next reload.
	DeviceAllow []devices.Node `json:"unlisted,omitempty"`
	// MemoryLimit can be set only once the container's cgroup exists.
	MemoryLimit *devices.MemoryLimit `json:"memory_limit,omitempty"`
	// ProcMounts are the mounts that a runtime refuses to make.
	ProcMounts []devices.Mount `json:"proc_mounts,omitempty"`
	// NoLease is set if there is no lease to move: a monitor has none, and a pod's is tied to the pod.
	NoLease bool `json:"no_lease,omitempty"`
}
