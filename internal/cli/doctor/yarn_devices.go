package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"accelgate/devices"
	"accelgate/internal/grant/lease"
	"accelgate/internal/hadoop/hadoopconf"
	"accelgate/internal/hadoop/numbering"
)

func (c *cluster) wrongList(what, cause, key, fixed string) []Finding {
	if cause == "" {
		return nil
	}
	return []Finding{c.daemon.wrong("yarn.allowed-devices", "the list of "+what+" "+cause, key, fixed)}
}

func (c *cluster) checkAllowedGPUs() []Finding {
	if !c.wants(devices.GPU) || !c.settings.ListsByHand(devices.GPU) {
		return nil
	}
	cause, fixed := c.gpuListFault(c.daemon.get(hadoopconf.KeyAllowedGPUs).Value)
	return c.wrongList("GPUs", cause, hadoopconf.KeyAllowedGPUs, fixed)
}

// gpuListFault returns the list's first fault, and a list that keeps as many of the operator's choices as it can.
func (c *cluster) gpuListFault(list string) (cause, fixed string) {
	known := c.numbered(devices.GPU)
	var kept []string
	indices, minors := map[int]bool{}, map[int]bool{}
	for _, item := range hadoopconf.ParseAllowedGPUs(list) {
		if !item.Valid {
			cause = cmp.Or(cause, fmt.Sprintf("holds %.40q, which is not INDEX:MINOR, so the NodeManager does not start", item.Text))
			item.Minor = item.Index
		}
		if item.Index < 0 {
			continue
		}
		if len(known) > 0 && !c.shimLists(item.Index, item.Minor) {
			cause = cmp.Or(cause, c.gpuMismatch(item.Index, item.Minor))
			at := slices.IndexFunc(known, func(o numbering.Offered) bool { return o.Device.Index == item.Index })
			if at < 0 {
				continue
			}
			item.Minor = known[at].Number
		}
		if indices[item.Index] || minors[item.Minor] {
			cause = cmp.Or(cause, fmt.Sprintf("names a GPU twice, at %q", item.Text))
			continue
		}
		indices[item.Index], minors[item.Minor] = true, true
		kept = append(kept, fmt.Sprintf("%d:%d", item.Index, item.Minor))
	}
	if len(kept) == 0 {
		return cmp.Or(cause, "is blank, so the NodeManager does not start"), hadoopconf.AllDevices
	}
	return cause, strings.Join(kept, ",")
}

// shimLists is true of an item that is numbered as the shim does it: without the GPUs that policy.allowed forbids.
func (c *cluster) shimLists(index, minor int) bool {
	offered := c.host.Offered(devices.GPU)
	return index < len(offered) && offered[index].Number == minor
}

func (c *cluster) gpuMismatch(index, minor int) string {
	if gpu, found := c.find(devices.GPU, minor); found && gpu.Index != index {
		return fmt.Sprintf("gives minor %d the index %d, but on this host that is %s (%s)", minor, index, gpu, c.describe(devices.GPU))
	}
	return c.unknownMinor(devices.GPU, minor)
}

// unknownMinor is "" if the host has that device, or none of its kind: the files may be another host's.
func (c *cluster) unknownMinor(kind devices.Kind, minor int) string {
	if _, found := c.find(kind, minor); found || len(c.numbered(kind)) == 0 {
		return ""
	}
	return fmt.Sprintf("names minor %d, which no %s of this host has (%s)", minor, kindName(kind), c.describe(kind))
}

func (c *cluster) find(kind devices.Kind, minor int) (devices.Device, bool) {
	return numbering.Find(c.host.Inventory.Devices, kind, minor)
}

// numbered lists the host's devices of a kind, whatever policy.allowed says.
// It lists no GPU where YARN hands out MIG instances, whose numbers come from the operator's own discovery.
func (c *cluster) numbered(kind devices.Kind) []numbering.Offered {
	if kind == devices.GPU && c.handsOutMIGInstances() {
		return nil
	}
	return numbering.Offer(c.host.Inventory.Devices, kind)
}

func (c *cluster) handsOutMIGInstances() bool {
	scheme := numbering.Scheme{Devices: c.host.Inventory.Devices, Kind: devices.GPU, Major: c.policy().GPU.Major}
	all, _ := scheme.Split(nil)
	return slices.ContainsFunc(all, func(device devices.Device) bool { return device.Slice != nil })
}

func (c *cluster) describe(kind devices.Kind) string {
	var parts []string
	for _, offered := range c.numbered(kind) {
		parts = append(parts, fmt.Sprintf("%s has minor %d", offered.Device, offered.Number))
	}
	return strings.Join(parts, ", ")
}

func (c *cluster) checkAllowedFPGAs() []Finding {
	if !c.wants(devices.FPGA) {
		return nil
	}
	cause, fixed := c.fpgaMinorsFault(c.daemon.get(hadoopconf.KeyAllowedFPGAs).Value)
	return slices.Concat(
		c.wrongList("allowed FPGAs", cause, hadoopconf.KeyAllowedFPGAs, fixed),
		c.wrongList("available FPGAs", c.fpgaListFault(), hadoopconf.KeyAvailableFPGAs, c.fpgaList()),
	)
}

func (c *cluster) fpgaMinorsFault(list string) (cause, fixed string) {
	var kept []string
	for _, item := range hadoopconf.ParseAllowedFPGAs(list) {
		if !item.Valid {
			cause = fmt.Sprintf("is %.40q, and the NodeManager starts only with auto, or one-digit minors with commas and no spaces",
				list)
		}
		unknown, digit := c.unknownMinor(devices.FPGA, item.Minor), strconv.Itoa(item.Minor)
		if cause = cmp.Or(cause, unknown); unknown == "" && len(digit) == 1 && !slices.Contains(kept, digit) {
			kept = append(kept, digit)
		}
	}
	return cause, cmp.Or(strings.Join(kept, ","), hadoopconf.AllDevices)
}

func (c *cluster) fpgaListFault() string {
	for _, item := range hadoopconf.ParseAvailableFPGAs(c.daemon.get(hadoopconf.KeyAvailableFPGAs).Value) {
		if !item.Valid {
			return fmt.Sprintf("holds %.40q, and the NodeManager starts only with NAME/MAJOR:MINOR, no spaces, "+
				"and a name that ends in 0 to 3", item.Text)
		}
		if unknown := c.unknownMinor(devices.FPGA, item.Minor); unknown != "" {
			return unknown
		}
		fpga, _ := c.find(devices.FPGA, item.Minor)
		if major := majorOf(fpga); major != 0 && item.Major != major {
			return fmt.Sprintf("gives %s the major %d, but on this host it has %d", fpga, item.Major, major)
		}
	}
	return ""
}

// fpgaList is the host's FPGAs in the NodeManager's form, or else an example of that form.
func (c *cluster) fpgaList() string {
	var items []string
	for _, offered := range c.numbered(devices.FPGA) {
		numbers := fmt.Sprintf("/%d:%d", majorOf(offered.Device), offered.Number)
		item := offered.Device.Name + numbers
		if !hadoopconf.ParseAvailableFPGAs(item)[0].Valid {
			item = fmt.Sprintf("fpga%d_0%s", offered.Device.Index, numbers)
		}
		items = append(items, item)
	}
	return cmp.Or(strings.Join(items, ","), fmt.Sprintf("acl0/%d:0", c.policy().FPGA.Major))
}

// majorOf is 0 for a device whose node is missing.
func majorOf(device devices.Device) int {
	if len(device.Nodes) == 0 {
		return 0
	}
	return int(device.Nodes[0].Major)
}

// scheduled lists the host's devices that Hadoop's plugin hands out, each as an item of the property that limits them.
func (c *cluster) scheduled(kind devices.Kind) (key string, items []hadoopconf.ListedDevice) {
	if kind == devices.GPU {
		key, items = hadoopconf.KeyAllowedGPUs, hadoopconf.ParseAllowedGPUs(c.daemon.get(hadoopconf.KeyAllowedGPUs).Value)
	} else {
		key, items = hadoopconf.KeyAllowedFPGAs, hadoopconf.ParseAllowedFPGAs(c.daemon.get(hadoopconf.KeyAllowedFPGAs).Value)
	}
	if len(items) > 0 {
		return key, items
	}
	for index, offered := range c.host.Offered(kind) {
		item := hadoopconf.ListedDevice{Text: fmt.Sprintf("%d:%d", index, offered.Number), Valid: true, Minor: offered.Number}
		if kind == devices.FPGA {
			item = hadoopconf.ParseAllowedFPGAs(strconv.Itoa(offered.Number))[0]
		}
		items = append(items, item)
	}
	return key, items
}

// checkDrained finds drained devices that Hadoop's own plugin, which knows nothing of drains, still hands out.
func (c *cluster) checkDrained() []Finding {
	drains, _ := lease.Drains(c.host.cfg) // host.state reports a list that cannot be read
	var findings []Finding
	for _, kind := range devices.Kinds() {
		key, items := c.scheduled(kind)
		var drained, others []string
		for _, item := range items {
			device, found := c.find(kind, item.Minor)
			if _, isDrained := drains.Of(device); found && isDrained {
				drained = append(drained, device.String())
			} else if item.Valid {
				others = append(others, item.Text)
			}
		}
		if !c.wants(kind) || len(drained) == 0 || len(c.numbered(kind)) == 0 {
			continue
		}
		message := fmt.Sprintf("YARN still schedules the drained %s, and each job that it puts there fails",
			strings.Join(drained, " and "))
		finding := c.daemon.wrong("yarn.drained", message, key, strings.Join(others, ",")).as(Warning)
		if len(others) == 0 {
			finding.Fix = "no other can be listed, so stop the NodeManager, or:\nsudo accelgate resume " + strings.Join(drained, ",")
		}
		findings = append(findings, finding)
	}
	return findings
}
