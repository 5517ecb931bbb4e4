package assign

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/executor/internal/confine"
	"accelgate/executor/internal/fallback"
	"accelgate/executor/internal/job"
	"accelgate/internal/hadoop/numbering"
)

func moduleOf(n *job.Node, kind devices.Kind) config.ExecutorModule {
	if kind == devices.FPGA {
		return n.Policy.FPGA
	}
	return n.Policy.GPU.Module()
}

func schemeOf(n *job.Node, inv devices.Inventory, kind devices.Kind) numbering.Scheme {
	return numbering.Scheme{Devices: inv.Devices, Kind: kind, Major: moduleOf(n, kind).Major}
}

// ExcludeMinors is --module-gpu and --module-fpga. It denies a container every node of the devices
// that YARN excludes. Which of the others it gets is decided at its launch.
func ExcludeMinors(n *job.Node, container string, kind devices.Kind, excluded []int) error {
	inv, err := loadInventory(n)
	if err != nil {
		return err
	}
	scheme := schemeOf(n, inv, kind)
	left, withheld := scheme.Split(excluded)
	unknown := slices.DeleteFunc(slices.Clone(excluded), func(minor int) bool { return len(scheme.Find(minor)) > 0 })
	if err := checkDeniable(n, inv, kind, unknown, withheld); err != nil {
		return err
	}
	// Hadoop's own rule, by major and minor, covers a device that the inventory lacks, and a node that
	// is made later. But the default major for FPGAs is a guess, and is often another driver's.
	byNumber := excluded
	if kind == devices.FPGA && scheme.Major == config.DefaultExecutor().FPGA.Major {
		byNumber = unknown
	}
	call := confine.Call{Kind: &confine.KindCall{Kind: kind, Excluded: excluded}, Denied: numbersOfDevices(inv, withheld)}
	for _, minor := range byNumber {
		call.Denied = append(call.Denied, characterNumber(scheme.Major, minor))
	}
	call.Denied = confine.Without(call.Denied, numbersOfDevices(inv, left))
	if kind == devices.FPGA {
		for _, device := range left {
			call.Kind.Candidates = append(call.Kind.Candidates, stateName(device))
		}
	} else if n.Policy.FPGA.Enabled {
		site, err := fallback.ReadSite(n)
		if err != nil {
			fmt.Fprintln(os.Stderr, "container-executor: warning:", err)
		}
		call.RemoveCgroup = site.Plugins[devices.GPU].On && site.Plugins[devices.FPGA].On
	}
	return confine.RecordCall(n, container, call)
}

// checkDeniable fails if YARN excludes a device that the inventory lacks, and the rule by major
// and minor cannot be relied on to deny it.
func checkDeniable(n *job.Node, inv devices.Inventory, kind devices.Kind, unknown []int, withheld []devices.Device) error {
	if len(unknown) == 0 {
		return nil
	}
	major := moduleOf(n, kind).Major
	table, _ := os.ReadFile("/proc/devices") // if unread, it lists no driver
	drivers := characterDrivers(string(table), major)
	if slices.ContainsFunc(drivers, isAcceleratorDriver) {
		return nil
	}
	chosen := majorIsSet(n, kind)
	if len(inv.Problems) > 0 && (!chosen || len(drivers) == 0) {
		return fmt.Errorf("YARN's %s %d cannot be denied, since discovery failed: %s; see `accelgate list`",
			kind, unknown[0], inv.Problems[0])
	}
	// A device that lost its node cannot be opened, and two devices with one minor are both withheld.
	scheme := schemeOf(n, inv, kind)
	unexplained := slices.DeleteFunc(slices.Clone(unknown), func(minor int) bool {
		_, named := scheme.Split([]int{minor})
		return len(named) > 1
	})
	lost := slices.DeleteFunc(slices.Clone(withheld), func(d devices.Device) bool { return len(numbersOf(d.Nodes)) > 0 })
	// The default major for GPUs is reserved for NVIDIA's driver, which may just not be loaded yet.
	if chosen || len(unexplained) <= len(lost) || kind == devices.GPU && len(drivers) == 0 {
		return nil
	}
	return fmt.Errorf("YARN's %s %d cannot be denied: the inventory lacks it, and the default major %d is not an accelerator driver's; "+
		"set %[1]s.major-device-number in %[4]s to the device's major (see /proc/devices)", kind, unexplained[0], major, n.PolicyFile)
}

// characterDrivers lists the names under which /proc/devices has a character major.
func characterDrivers(table string, major int) (names []string) {
	characters, _, _ := strings.Cut(table, "Block devices:")
	for line := range strings.Lines(characters) {
		if number, name, _ := strings.Cut(strings.TrimSpace(line), " "); number == strconv.Itoa(major) {
			names = append(names, name)
		}
	}
	return names
}

func isAcceleratorDriver(name string) bool {
	return slices.ContainsFunc([]string{"nvidia", "drm", "acl", "intel-fpga", "dfl-", "xocl"}, func(prefix string) bool {
		return strings.HasPrefix(name, prefix)
	})
}

// majorIsSet reports whether the operator wrote the module's major, even if it equals the default.
func majorIsSet(n *job.Node, kind devices.Kind) bool {
	key := string(kind) + ".major"
	if n.Config.Defines("executor") {
		return n.Config.Defines("executor." + key)
	}
	file, err := config.ReadExecutorCfg(n.PolicyFile)
	return err == nil && file.Lines[key] != 0
}

// ExcludeNodes is --module-devices. It denies a container the nodes that a device plugin excludes.
func ExcludeNodes(n *job.Node, container string, excluded, allowed []devices.Node) error {
	forbidden, err := deniedNumbers(n)
	if err != nil {
		return err
	}
	call := confine.Call{Allowed: numbersOf(allowed), Denied: append(numbersOf(excluded), forbidden...)}
	for _, number := range forbidden {
		if number.Block = false; slices.Contains(call.Allowed, number) {
			return fmt.Errorf("a device plugin hands out %d:%d, which devices.denied-numbers forbids; make the two agree",
				number.Major, number.Minor)
		}
	}
	inv, err := loadInventory(n)
	if err != nil {
		return err
	}
	// A plugin knows a device by one node, and the device's other nodes go with that one.
	given := devicesAt(inv, call.Allowed)
	withheld := slices.DeleteFunc(devicesAt(inv, call.Denied), func(d devices.Device) bool { return d.In(given) })
	call.Denied = append(call.Denied, confine.Without(numbersToDeny(inv, withheld), call.Allowed)...)
	return confine.RecordCall(n, container, call)
}
