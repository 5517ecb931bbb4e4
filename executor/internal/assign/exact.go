package assign

import (
	"fmt"
	"slices"

	"accelgate/devices"
	"accelgate/executor/internal/confine"
)

const compareLists = "compare `accelgate list` with the NodeManager's devices"

// exactChooser goes by the NodeManager's allocation file, and infers nothing.
func (l *launch) exactChooser(a *allocation, passed []confine.Number) chooser {
	needsRules := l.plain && (len(a.Managed) > 0 || l.forbidsNumbers() || l.confined.Called())
	if len(a.Devices) == 0 && len(passed) == 0 && !needsRules {
		return nil
	}
	return func(inv devices.Inventory) (choice, error) { return l.chooseExactly(inv, a, passed) }
}

func (l *launch) chooseExactly(inv devices.Inventory, a *allocation, passed []confine.Number) (c choice, err error) {
	var own []confine.Number
	for _, listed := range a.Devices {
		found, numbers := l.locate(inv, listed)
		if err := l.checkAllocated(inv, listed, found, numbers, passed); err != nil {
			return c, err
		}
		c.Devices, own = append(c.Devices, found...), append(own, numbers...)
	}
	for _, device := range devicesAt(inv, passed) {
		ownInstance := func(d devices.Device) bool { return d.PhysicalKey() == device.Key() } // it needs its GPU's node
		if !covers(c.Devices, device) && !slices.ContainsFunc(c.Devices, ownInstance) {
			return c, fmt.Errorf("the Docker command passes in %s, which YARN did not allocate to this job; "+
				"check the NodeManager's plugins", device)
		}
	}

	// A kind that YARN schedules is denied whole, so a device of it that YARN does not manage is refused too.
	for _, call := range l.confined.Calls.Kinds {
		c.kinds = append(c.kinds, call.Kind)
	}
	c.exact = true
	var managed []confine.Number
	for _, listed := range a.Managed {
		found, numbers := l.locate(inv, listed)
		if kind, ok := listed.kind(); ok {
			c.kinds = append(c.kinds, kind)
		} else if len(found) > 0 {
			c.kinds = append(c.kinds, found[0].Kind)
		}
		if listed.Source == devicePlugin && intersect(numbers, managed) {
			c.exact = false // the plugin lists a device twice, so that jobs can share it
		}
		if managed = append(managed, numbers...); len(found) == 0 {
			c.denied = append(c.denied, numbers...)
		}
	}
	c.denied = confine.Without(c.denied, append(own, numbersOfDevices(inv, c.Devices)...))
	return c, nil
}

// kind is known only for Hadoop's own two plugins.
func (d yarnDevice) kind() (kind devices.Kind, known bool) {
	kind, known = map[string]devices.Kind{gpuPlugin: devices.GPU, fpgaPlugin: devices.FPGA}[d.Source]
	return kind, known
}

// locate finds a listed device in the inventory. It also returns its node as YARN describes it.
func (l *launch) locate(inv devices.Inventory, listed yarnDevice) (found []devices.Device, numbers []confine.Number) {
	kind, builtIn := listed.kind()
	if builtIn {
		scheme := schemeOf(l.n, inv, kind)
		if found = scheme.Find(*listed.Minor); listed.Major == nil {
			listed.Major = &scheme.Major
		}
	}
	// The path comes first, because a major can change when its driver is loaded again.
	if node, err := (devices.Node{Path: listed.Path}).Stat(); err == nil {
		numbers = numbersOf([]devices.Node{node})
	} else if listed.Major != nil && listed.Minor != nil && *listed.Major != 0 {
		numbers = []confine.Number{characterNumber(*listed.Major, *listed.Minor)}
	}
	if len(found) == 0 {
		found = devicesAt(inv, numbers)
	}
	if len(found) == 0 && listed.Path != "" { // a device that has lost its node
		found = slices.DeleteFunc(slices.Clone(inv.Devices), func(d devices.Device) bool { return stateName(d) != listed.Path })
	}
	return found, numbers
}

// checkAllocated refuses a launch in which the job could not open a device that YARN allocated.
func (l *launch) checkAllocated(inv devices.Inventory, listed yarnDevice, found []devices.Device,
	numbers, passed []confine.Number,
) error {
	kind, builtIn := listed.kind()
	if allowed := moduleOf(l.n, kind).AllowedMinors; builtIn && len(allowed) > 0 && !slices.Contains(allowed, *listed.Minor) {
		return fmt.Errorf("YARN allocated %s, which %s.allowed-device-minor-numbers leaves out; "+
			"make that and yarn-site.xml agree", listed, kind)
	}
	if len(found) > 0 {
		numbers = nil
		for _, device := range found {
			numbers = append(numbers, numbersOf(device.Nodes[:min(1, len(device.Nodes))])...)
		}
	}
	switch {
	case intersect(numbers, l.confined.Calls.Denied):
		return fmt.Errorf("YARN allocated %s, but a module call has denied it to this job; %s", listed, compareLists)
	case len(found) > 0 || len(numbers) == 0: // a plugin may schedule something that has no device node
		return nil
	case builtIn && hasKind(inv, kind):
		return fmt.Errorf("YARN allocated %s, which this node lacks; %s", listed, compareLists)
	case l.plain || intersect(numbers, passed):
		return nil
	}
	// Passing in whatever the file names would let the NodeManager's account give a container any device of the host.
	return fmt.Errorf("YARN allocated %s, but a container gets only devices of accelgate's inventory; "+
		"check `accelgate list`, and add the device to config.toml as a [[device]]", listed)
}
