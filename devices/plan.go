package devices

import (
	"fmt"
	"slices"
)

// Plan is everything that a workload gets with its devices.
type Plan struct {
	Devices []Device `json:"devices"`
	Nodes   []Node   `json:"nodes"`
	// Rules are the cgroup rules for Nodes.
	Rules  []string `json:"rules"`
	Mounts []Mount  `json:"mounts"`
	Env    []string `json:"env"`
	// ProcMounts cover files in /proc, where no runtime mounts anything. One whose destination is missing is left out.
	ProcMounts []Mount `json:"proc_mounts,omitempty"`
	// MemoryLimit is nil unless the workload asked for one.
	MemoryLimit *MemoryLimit `json:"memory_limit,omitempty"`
	// Drivers are those whose files the plan brings, each cut down to those files.
	Drivers []Driver `json:"-"`
}

// MemoryLimit bounds the memory, in bytes, that a workload may use on each of its GPUs.
type MemoryLimit struct {
	// Soft is guaranteed to the workload, and Hard is the most that it can allocate.
	Soft uint64 `json:"soft"`
	Hard uint64 `json:"hard"`
	// GPUs are PCI addresses.
	GPUs []string `json:"gpus"`
}

// Mount is a host file or directory to bind into a workload, read-only.
type Mount struct {
	Source      string `json:"source"`
	Destination string `json:"destination"`
}

// NewPlan starts a plan that grants the devices, with no nodes yet.
func NewPlan(granted []Device) Plan {
	// JSON readers get empty lists, not null.
	return Plan{
		Devices: append([]Device{}, granted...),
		Nodes:   []Node{}, Rules: []string{}, Mounts: []Mount{}, Env: []string{},
	}
}

// AddNodes adds those of the nodes that go with the capabilities, each once,
// with the numbers that they have on the host now.
func (p *Plan) AddNodes(nodes []Node, capabilities []string) error {
	nodes, err := statNodes(slices.DeleteFunc(slices.Clone(nodes), func(n Node) bool {
		return !serves(n.Capabilities, capabilities)
	}))
	if err != nil {
		return err
	}
	for _, node := range nodes {
		at := slices.IndexFunc(p.Nodes, func(n Node) bool { return n.Path == node.Path })
		if at < 0 {
			p.Nodes = append(p.Nodes, node)
		} else if other := p.Nodes[at]; other.Rule() != node.Rule() {
			return fmt.Errorf("nodes %q and %q would both be %q in the container; give each a path of its own",
				other.Source(), node.Source(), node.Path)
		}
		if !slices.Contains(p.Rules, node.Rule()) {
			p.Rules = append(p.Rules, node.Rule())
		}
	}
	return nil
}

// AddMount adds the mount, unless its destination has one.
func (p *Plan) AddMount(mount Mount) {
	if !slices.ContainsFunc(p.Mounts, func(m Mount) bool { return m.Destination == mount.Destination }) {
		p.Mounts = append(p.Mounts, mount)
	}
}
