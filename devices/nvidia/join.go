package nvidia

import (
	"cmp"
	"slices"

	"accelgate/internal/inventory/sysfs"
)

// join lists every GPU that any source knows, in PCI order. A GPU that a tool
// has lost is still on the bus, and so keeps its index.
func join(onBus []sysfs.Function, kernel report, answers []answer) []gpuInfo {
	var gpus []gpuInfo
	for _, source := range append(slices.Clone(answers), answer{report: kernel}) {
		for _, next := range source.gpus {
			if at := slices.IndexFunc(gpus, next.same); at >= 0 {
				gpus[at].fillFrom(next)
			} else {
				gpus = append(gpus, next)
			}
		}
	}
	for _, function := range onBus {
		if onlyOnBus := (gpuInfo{address: function.Address, minor: unknown}); !slices.ContainsFunc(gpus, onlyOnBus.same) {
			onlyOnBus.problem = function.Lacks("nvidia")
			gpus = append(gpus, onlyOnBus)
		}
	}
	for i := range gpus {
		for _, source := range answers {
			if !source.partial && !slices.ContainsFunc(source.gpus, gpus[i].same) {
				gpus[i].problem = cmp.Or(gpus[i].problem, source.absence)
			}
		}
	}
	gpus = slices.DeleteFunc(gpus, func(c gpuInfo) bool { return c.excluded })
	slices.SortStableFunc(gpus, func(a, b gpuInfo) int { return sysfs.CompareAddresses(a.address, b.address) })
	return gpus
}

func (c gpuInfo) same(other gpuInfo) bool {
	if c.address != "" && other.address != "" {
		return c.address == other.address
	}
	return c.uuid != "" && c.uuid == other.uuid || c.minor != unknown && c.minor == other.minor
}

// fillFrom fills in the fields that an earlier source left empty.
func (c *gpuInfo) fillFrom(other gpuInfo) {
	c.address, c.uuid, c.model = cmp.Or(c.address, other.address), cmp.Or(c.uuid, other.uuid), cmp.Or(c.model, other.model)
	c.memory, c.problem, c.excluded = cmp.Or(c.memory, other.memory), cmp.Or(c.problem, other.problem), c.excluded || other.excluded
	if c.minor == unknown {
		c.minor = other.minor
	}
	if len(c.instances) == 0 { // a tool shows no MIG instances to a caller who may not use them
		c.instances = other.instances
	}
}
