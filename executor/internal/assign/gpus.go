package assign

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"

	"accelgate/devices"
	"accelgate/executor/internal/job"
	"accelgate/executor/internal/nmweb"
	"accelgate/executor/internal/site"
	"accelgate/internal/hadoop/numbering"
	"accelgate/internal/inventory"
)

const (
	// maxScriptBytes is how far into a launch script its variables are looked for.
	maxScriptBytes = 1 << 20

	compareLists = "compare accelgate list with the NodeManager's GPUs, and keep its yarn-site.xml beside container-executor.cfg"
)

var errUnconfirmed = errors.New("the container gets no GPU, since the NodeManager cannot be asked which it has")

// Hints is what a launch says of its devices. The NodeManager calls no GPU module for a container.
type Hints struct {
	// Possible is false when the container is known to have no GPU but those among Nodes.
	Possible bool
	// Numbers are a plugin's for the GPUs, and are set only when the job cannot have written them.
	Numbers []string
	// Nodes are the host's paths that a plugin has the engine pass in.
	Nodes []string
}

// findGPUs takes the surest source that there is. deduced is true if that does not name the cards.
func findGPUs(n *job.Node, j *job.Job, claim Hints) (gpus []devices.Device, deduced bool, err error) {
	if !claim.Possible {
		return nil, false, nil
	}
	assigned, err := askNodeManager(n, j)
	if len(assigned.Places) == 0 && len(claim.Numbers) == 0 {
		if err != nil {
			err = fmt.Errorf("%w: %w; see gpu.nodemanager-web-port (TOML: executor.gpu.nodemanager_web_port)", errUnconfirmed, err)
		}
		return nil, false, err
	}
	inv, err := inventory.Load(n.Config)
	if err != nil {
		return nil, false, err
	}
	inv = inv.Examine()
	minors := assigned.Minors
	switch {
	case len(minors) > 0:
	case len(claim.Numbers) > 0:
		minors, err = minorsNamed(n, inv, claim.Numbers)
	default:
		deduced = true
		minors, err = minorsAt(minorsByIndex(n, site.Read(n), inv), assigned)
	}
	if err != nil {
		return nil, false, err
	}
	gpus, err = byMinor(inv.Devices, minors)
	return gpus, deduced, err
}

func askNodeManager(n *job.Node, j *job.Job) (nmweb.Assigned, error) {
	file, err := n.Open(j.Script)
	if err != nil {
		return nmweb.Assigned{}, err
	}
	defer file.Close()
	script, err := io.ReadAll(io.LimitReader(file, maxScriptBytes))
	if err != nil {
		return nmweb.Assigned{}, err
	}
	return nmweb.GPUs(nmweb.Port(n.Policy.GPU.NodeManagerWebPort, script), n.Manager.UID, j.Container)
}

func byMinor(all []devices.Device, minors []int) ([]devices.Device, error) {
	var gpus []devices.Device
	for _, minor := range minors {
		gpu, found := numbering.Find(all, devices.GPU, minor)
		if !found {
			return nil, fmt.Errorf("YARN allocated the GPU with minor %d, which this node lacks; %s", minor, compareLists)
		}
		gpus = append(gpus, gpu)
	}
	return gpus, nil
}

// minorsByIndex is the NodeManager's list of GPUs. Its indices need not be the inventory's.
func minorsByIndex(n *job.Node, settings site.Site, inv devices.Inventory) map[int]int {
	minors := map[int]int{}
	for _, card := range settings.Cards(devices.GPU) {
		minors[card.Index] = card.Minor
	}
	if len(minors) > 0 {
		return minors
	}
	policy, _ := devices.ParseRequest(n.Config.Policy.Allowed) // checked with the config
	offered := numbering.OfferAllowed(inv, policy, devices.GPU)
	if !settings.AsksStandIn(devices.GPU) {
		// The real nvidia-smi lists NVIDIA's cards, whatever the policy.
		listed := slices.DeleteFunc(numbering.Offer(inv.Devices, devices.GPU), func(o numbering.Offered) bool {
			return o.Device.Vendor != "nvidia" && o.Device.Vendor != ""
		})
		same := slices.EqualFunc(listed, offered, func(a, b numbering.Offered) bool { return a.Number == b.Number })
		if !same && !settings.Schedules(devices.GPU) {
			return nil // without the NodeManager's file, it could be either list
		}
		offered = listed
	}
	for index, card := range offered {
		minors[index] = card.Number
	}
	return minors
}

func minorsNamed(n *job.Node, inv devices.Inventory, numbers []string) (minors []int, err error) {
	settings := site.Read(n)
	byIndex := minorsByIndex(n, settings, inv)
	for _, text := range numbers {
		number, err := strconv.Atoi(text)
		minor, known := byIndex[number]
		if settings.NamesGPUsByMinor() {
			minor, known = number, true
		}
		if err != nil || !known {
			return nil, fmt.Errorf("YARN allocated the GPU with index %.40q, which this node lacks; %s", text, compareLists)
		}
		minors = append(minors, minor)
	}
	return minors, nil
}

// minorsAt rests on the NodeManager giving out the lowest free cards: all below a container's were in use
// then, so its place among those in use is its place among all. That is off only if a lower card was freed
// in the moment since, which is why such cards are held exclusively: a start may fail, but no card is shared.
func minorsAt(byIndex map[int]int, assigned nmweb.Assigned) (minors []int, err error) {
	indices := slices.Sorted(maps.Keys(byIndex))
	if len(indices) != assigned.Total || slices.Max(assigned.Places) >= len(indices) {
		return nil, fmt.Errorf("the NodeManager has %d GPUs, where %d were expected, and does not name them; %s", assigned.Total, len(indices), compareLists)
	}
	for _, place := range assigned.Places {
		minors = append(minors, byIndex[indices[place]])
	}
	return minors, nil
}
