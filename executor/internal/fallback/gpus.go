package fallback

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"accelgate/devices"
	"accelgate/executor/internal/job"
	"accelgate/internal/hadoop/numbering"
)

const compareLists = "compare `accelgate list` with the NodeManager's GPUs, and keep its yarn-site.xml beside container-executor.cfg"

// ErrNoAnswer matches a failure to ask the NodeManager's web service.
var ErrNoAnswer = errors.New("the NodeManager cannot be asked which GPUs it allocated")

// GPUs is what could be learnt of a Docker or runc container's GPUs. The NodeManager calls no
// GPU module for a container.
type GPUs struct {
	site     Site
	assigned assignedGPUs
	numbers  []string
}

// AskGPUs asks the web service. numbers are what the NodeManager's Docker plugin wrote for the
// container, if anything; they stand in where the service names no device.
func AskGPUs(n *job.Node, j *job.Job, numbers []string) (GPUs, error) {
	site, siteErr := ReadSite(n)
	web := webQuery{Container: j.Container, Script: j.Script, Port: n.Policy.GPU.NodeManagerWebPort, SitePort: site.WebPort}
	r, err := ask(query{As: n.Manager, Web: &web}, webTimeout+5*time.Second)
	gpus := GPUs{site, r.Assigned, numbers}
	switch {
	case err != nil && len(numbers) == 0 && site.HTTPSOnly:
		return GPUs{}, fmt.Errorf("%w, because its web service is on HTTPS only; %s", ErrNoAnswer, UseClass)
	case err != nil && len(numbers) == 0:
		return GPUs{}, fmt.Errorf("%w: %w; check gpu.nodemanager-web-port, or else %s", ErrNoAnswer, err, UseClass)
	case gpus.Any() && len(gpus.assigned.Minors) == 0:
		return gpus, siteErr // only the file says what an index or a position means
	}
	return gpus, nil
}

// Any reports whether the container has a GPU.
func (g GPUs) Any() bool { return len(g.assigned.Positions) > 0 || len(g.numbers) > 0 }

// Resolve finds the GPUs in the inventory. deduced is true if no source named them; see minorsAt.
func (g GPUs) Resolve(n *job.Node, inv devices.Inventory) (gpus []devices.Device, deduced bool, err error) {
	minors := g.assigned.Minors
	switch {
	case !g.Any() || len(minors) > 0:
	case len(g.numbers) > 0:
		minors, err = minorsNamed(g.numbers, g.site.minorsByIndex(n, inv), g.site.GPUsByMinor)
	default:
		deduced = true
		minors, err = minorsAt(g.site.minorsByIndex(n, inv), g.assigned)
	}
	if err != nil {
		return nil, false, err
	}
	scheme := numbering.Scheme{Devices: inv.Devices, Kind: devices.GPU, Major: n.Policy.GPU.Major}
	for _, minor := range minors {
		found := scheme.Find(minor)
		if len(found) == 0 {
			return nil, false, fmt.Errorf("YARN allocated the GPU with minor %d, which this node lacks; %s", minor, compareLists)
		}
		gpus = append(gpus, found...)
	}
	return gpus, deduced, nil
}

// minorsByIndex is the NodeManager's list of GPUs. Its indices need not be the inventory's.
func (s Site) minorsByIndex(n *job.Node, inv devices.Inventory) map[int]int {
	plugin, minors := s.Plugins[devices.GPU], map[int]int{}
	for _, item := range plugin.Listed {
		minors[item.Index] = item.Minor
	}
	if len(minors) > 0 {
		return minors
	}
	offered := shimList(n, inv, devices.GPU)
	if !plugin.UsesShim {
		// The real nvidia-smi lists NVIDIA's GPUs, whatever the policy.
		listed := slices.DeleteFunc(numbering.Offer(inv.Devices, devices.GPU), func(o numbering.Offered) bool {
			return o.Device.Vendor != "nvidia" && o.Device.Vendor != ""
		})
		same := slices.EqualFunc(listed, offered, func(a, b numbering.Offered) bool { return a.Number == b.Number })
		if !same && !plugin.On {
			return nil // without the NodeManager's file, it could be either list
		}
		offered = listed
	}
	for index, gpu := range offered {
		minors[index] = gpu.Number
	}
	return minors
}

func minorsNamed(numbers []string, byIndex map[int]int, areMinors bool) (minors []int, err error) {
	for _, text := range numbers {
		number, err := strconv.Atoi(text)
		minor, known := byIndex[number]
		if areMinors {
			minor, known = number, true
		}
		if err != nil || !known {
			return nil, fmt.Errorf("YARN allocated the GPU with index %.40q, which this node lacks; %s", text, compareLists)
		}
		minors = append(minors, minor)
	}
	return minors, nil
}

// minorsAt deduces GPUs from Hadoop 3.5.0's answer, which lists the holders of the GPUs in use, in the
// order of their indices, but leaves out the indices.
//
// The NodeManager gives out the lowest free GPUs. So when a container got its own, all lower ones were in
// use, and its position among those in use is its position among all. With the holders [A, B, C], C has
// the third GPU. This is wrong if a lower GPU was freed since: once A has ended, the holders are [B, C],
// and C seems to have the second. That is why deduced GPUs are leased exclusively: a launch may fail, but
// two jobs never share a GPU.
func minorsAt(byIndex map[int]int, assigned assignedGPUs) (minors []int, err error) {
	indices := slices.Sorted(maps.Keys(byIndex))
	for _, position := range assigned.Positions {
		if len(indices) != assigned.Total || position < 0 || position >= len(indices) {
			return nil, fmt.Errorf("the NodeManager has %d GPUs, where %d were expected, and does not name them; %s",
				assigned.Total, len(indices), compareLists)
		}
		minors = append(minors, byIndex[indices[position]])
	}
	return minors, nil
}
