package executor

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/executor/internal/assign"
	"accelgate/executor/internal/exit"
	"accelgate/executor/internal/job"
)

// runKindModule is --module-gpu and --module-fpga.
func runKindModule(n *job.Node, kind devices.Kind, module config.ExecutorModule, args []string) error {
	if !module.Enabled {
		return moduleOff(string(kind))
	}
	if module.Major < 1 || module.Major >= 1<<assign.MajorBits {
		return fmt.Errorf("%s: %d is not a major number; correct %s.major-device-number", n.PolicyFile, module.Major, kind)
	}
	var excluded []int
	container, err := parseModule(args, map[string]func(string) error{
		"excluded_" + string(kind) + "s": listInto(&excluded, assign.ParseMinor),
	})
	if err != nil {
		return err
	}
	for _, minor := range excluded {
		if len(module.AllowedMinors) > 0 && !slices.Contains(module.AllowedMinors, minor) {
			return fmt.Errorf("YARN manages the %s with minor %d, which %[1]s.allowed-device-minor-numbers leaves out; "+
				"make that and yarn-site.xml agree", kind, minor)
		}
	}
	return assign.ExcludeMinors(n, container, kind, excluded)
}

// runDevicesModule is --module-devices.
func runDevicesModule(n *job.Node, args []string) error {
	if !n.Policy.Devices.Enabled {
		return moduleOff("devices")
	}
	var excluded, allowed []devices.Node
	container, err := parseModule(args, map[string]func(string) error{
		"excluded_devices": listInto(&excluded, parseRule),
		"allowed_devices":  listInto(&allowed, assign.ParseNumber),
	})
	if err != nil {
		return err
	}
	return assign.ExcludeNodes(n, container, excluded, allowed)
}

func moduleOff(section string) error {
	return fmt.Errorf("the %s module is off; set module.enabled=true below [%[1]s] in container-executor.cfg, "+
		"or enabled = true in [executor.%[1]s]", section)
}

func parseModule(args []string, lists map[string]func(string) error) (container string, err error) {
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&container, "container_id", "", "")
	var badList error
	for name, parse := range lists {
		flags.Func(name, "", func(list string) error { // package flag would repeat the whole list
			if err := parse(list); err != nil {
				badList = fmt.Errorf("--%s: %w", name, err)
			}
			return nil
		})
	}
	err = cmp.Or(flags.Parse(args), badList)
	switch {
	case err != nil:
	case flags.NArg() > 0:
		err = fmt.Errorf("unexpected argument %.100q", flags.Arg(0))
	default:
		if err = job.CheckContainerID(container); err == nil {
			return container, nil
		}
		err = fmt.Errorf("--container_id: %w", err)
	}
	return "", exit.Arguments.Errorf("%w", err)
}

func listInto[T int | devices.Node](into *[]T, parse func(string) (T, error)) func(string) error {
	return func(list string) error {
		if list == "" {
			return nil
		}
		for item := range strings.SplitSeq(list, ",") {
			value, err := parse(item)
			if err != nil {
				return err
			}
			if *into = append(*into, value); len(*into) > assign.MaxListedDevices {
				return fmt.Errorf("more than the limit of %d devices", assign.MaxListedDevices)
			}
		}
		return nil
	}
}

// parseRule reads c-243:0-rwm. Whatever access it names, the device is denied whole.
func parseRule(text string) (devices.Node, error) {
	parts := strings.Split(text, "-")
	if len(parts) != 3 || parts[0] != "b" && parts[0] != "c" || strings.Trim(parts[2], "rwm") != "" {
		return devices.Node{}, fmt.Errorf("%.40q is not a rule such as c-243:0-rwm", text)
	}
	node, err := assign.ParseNumber(parts[1])
	node.Block = parts[0] == "b"
	return node, err
}
