package doctor

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"accelgate/devices"
	"accelgate/internal/hadoop/numbering"
)

const (
	keyAllowedGPUs    = keyPlugins + ".gpu.allowed-gpu-devices"
	keyGPUDiscovery   = keyPlugins + ".gpu.path-to-discovery-executables"
	keyAllowedFPGAs   = keyPlugins + ".fpga.allowed-fpga-devices"
	keyAvailableFPGAs = keyPlugins + ".fpga.available-devices"

	discoverAll = "auto"
)

func (c *cluster) checkAllowedGPUs() []Finding {
	list := c.daemon.get(keyAllowedGPUs)
	if list.Valueless || list.Value == discoverAll || !slices.Contains(c.wanted, gpuResource) {
		return nil
	}
	cause, fixed := c.gpuListFault(list.Value)
	if cause == "" {
		return nil
	}
	return []Finding{c.daemon.wrong("yarn.allowed-devices", "the list of GPUs "+cause, keyAllowedGPUs, fixed, yarnSite)}
}

// gpuListFault gives the list's first fault, and a list that keeps as many of the operator's choices as can be told.
func (c *cluster) gpuListFault(list string) (cause, fixed string) {
	form := regexp.MustCompile(`^(\d{1,9})(:(\d{1,9}))?$`)
	known := c.offered(devices.GPU)
	var causes, kept []string
	indices, minors := map[int]bool{}, map[int]bool{}
	for item := range strings.SplitSeq(list, ",") {
		if item = strings.Trim(item, " \t\r\n"); item == "" {
			continue
		}
		parts := form.FindStringSubmatch(item)
		if parts == nil || parts[2] == "" {
			causes = append(causes, fmt.Sprintf("holds %.40q, which is not INDEX:MINOR, so the NodeManager does not start", item))
		}
		if parts == nil {
			continue
		}
		index, _ := strconv.Atoi(parts[1])
		minor, err := strconv.Atoi(parts[3])
		if err != nil {
			minor = index
		}
		if indices[index] || minors[minor] {
			causes = append(causes, fmt.Sprintf("names a GPU twice, at %q", item))
			continue
		}
		indices[index], minors[minor] = true, true
		if len(known) > 0 && !c.standInLists(index, minor) {
			causes = append(causes, c.gpuMismatch(index, minor)...)
			at := slices.IndexFunc(known, func(o numbering.Offered) bool { return o.Device.Index == index })
			if at < 0 {
				continue
			}
			minor = known[at].Number
		}
		kept = append(kept, fmt.Sprintf("%d:%d", index, minor))
	}
	if len(causes) == 0 && len(kept) > 0 {
		return "", list
	}
	if len(kept) == 0 {
		kept = []string{discoverAll}
	}
	return append(causes, "is blank, so the NodeManager does not start")[0], strings.Join(kept, ",")
}

// standInLists is true of an item that counts as the stand-in does, without the cards that policy.allowed forbids.
func (c *cluster) standInLists(index, minor int) bool {
	offered := numbering.OfferAllowed(devices.Inventory{Devices: c.inventory}, c.allowed, devices.GPU)
	return index < len(offered) && offered[index].Number == minor
}

func (c *cluster) gpuMismatch(index, minor int) []string {
	card, found := numbering.Find(c.inventory, devices.GPU, minor)
	switch {
	case !found:
		return []string{fmt.Sprintf("names minor %d, which no GPU of this host has (%s)", minor, c.describe(devices.GPU))}
	case card.Index != index:
		return []string{fmt.Sprintf("gives minor %d the index %d, but on this host that is %s (%s)", minor, index, card, c.describe(devices.GPU))}
	}
	return nil
}

func (c *cluster) offered(kind devices.Kind) []numbering.Offered {
	return numbering.Offer(c.inventory, kind)
}

func (c *cluster) describe(kind devices.Kind) string {
	var cards []string
	for _, offered := range c.offered(kind) {
		cards = append(cards, fmt.Sprintf("%s has minor %d", offered.Device, offered.Number))
	}
	return strings.Join(cards, ", ")
}

func (c *cluster) checkAllowedFPGAs() []Finding {
	if !slices.Contains(c.wanted, fpgaResource) {
		return nil
	}
	var findings []Finding
	if list := c.daemon.get(keyAllowedFPGAs); !list.Valueless && !strings.EqualFold(list.Value, discoverAll) {
		if cause, fixed := c.fpgaMinorsFault(list.Value); cause != "" {
			findings = append(findings, c.daemon.wrong("yarn.allowed-devices", "the list of allowed FPGAs "+cause, keyAllowedFPGAs, fixed, yarnSite))
		}
	}
	if list := c.daemon.get(keyAvailableFPGAs); !list.Valueless {
		if cause := c.fpgaListFault(list.Value); cause != "" {
			findings = append(findings, c.daemon.wrong("yarn.allowed-devices", "the list of available FPGAs "+cause, keyAvailableFPGAs, c.fpgaList(), yarnSite))
		}
	}
	return findings
}

func (c *cluster) lacksFPGA(minor int) bool {
	_, found := numbering.Find(c.inventory, devices.FPGA, minor)
	return !found && len(c.offered(devices.FPGA)) > 0
}

func (c *cluster) fpgaMinorsFault(list string) (cause, fixed string) {
	var kept []string
	for _, item := range regexp.MustCompile(`\b\d\b`).FindAllString(list, -1) {
		if minor, _ := strconv.Atoi(item); c.lacksFPGA(minor) {
			cause = fmt.Sprintf("names minor %d, which no FPGA of this host has (%s)", minor, c.describe(devices.FPGA))
		} else if !slices.Contains(kept, item) {
			kept = append(kept, item)
		}
	}
	if !regexp.MustCompile(`^(\d,)*\d$`).MatchString(list) {
		cause = fmt.Sprintf("is %.40q, and the NodeManager starts only with auto, or one-digit minors with commas and no spaces", list)
	}
	if len(kept) == 0 {
		return cause, discoverAll
	}
	return cause, strings.Join(kept, ",")
}

func (c *cluster) fpgaListFault(list string) string {
	// The NodeManager's own pattern ends a name in [0-31], which is 0 to 3.
	form := regexp.MustCompile(`^\w+[0-3]/(\d{1,9}):(\d{1,9})$`)
	for item := range strings.SplitSeq(strings.TrimRight(list, ","), ",") {
		parts := form.FindStringSubmatch(item)
		if parts == nil {
			return fmt.Sprintf("holds %.40q, and the NodeManager starts only with NAME/MAJOR:MINOR, no spaces, and a name that ends in 0 to 3", item)
		}
		minor, _ := strconv.Atoi(parts[2])
		if c.lacksFPGA(minor) {
			return fmt.Sprintf("names minor %d, which no FPGA of this host has (%s)", minor, c.describe(devices.FPGA))
		}
		card, _ := numbering.Find(c.inventory, devices.FPGA, minor)
		if major := majorOf(card); major != 0 && parts[1] != fmt.Sprint(major) {
			return fmt.Sprintf("gives %s the major %s, but on this host it has %d", card, parts[1], major)
		}
	}
	return ""
}

// fpgaList is the host's FPGAs in the NodeManager's form, or else an example of that form.
func (c *cluster) fpgaList() string {
	var items []string
	for _, offered := range c.offered(devices.FPGA) {
		name := offered.Device.Name
		if !regexp.MustCompile(`^\w+[0-3]$`).MatchString(name) {
			name = fmt.Sprintf("fpga%d_0", offered.Device.Index)
		}
		items = append(items, fmt.Sprintf("%s/%d:%d", name, majorOf(offered.Device), offered.Number))
	}
	if len(items) == 0 {
		return fmt.Sprintf("acl0/%d:0", c.executor.Executor.FPGA.Major)
	}
	return strings.Join(items, ",")
}

// majorOf is 0 for a card whose node is missing.
func majorOf(card devices.Device) uint32 {
	if len(card.Nodes) == 0 {
		return 0
	}
	return card.Nodes[0].Major
}
