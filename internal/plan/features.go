package plan

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/inventory/sysfs"
	"accelgate/internal/sys/environ"
)

const (
	imexChannels = "/dev/nvidia-caps-imex-channels/channel"
	maxChannels  = 2048
)

// feature is hardware beside the GPU that a container asks for with one of the toolkit's environment variables.
type feature struct {
	name, variable string // name is its entry in policy.allow_features
	nodes, mounts  []string
}

func features() []feature {
	return []feature{
		{"gds", "NVIDIA_GDS", []string{"/dev/nvidia-fs*"}, []string{"/run/udev", "/etc/cufile.json"}},
		{"gdrcopy", "NVIDIA_GDRCOPY", []string{"/dev/gdrdrv"}, nil},
		{"mofed", "NVIDIA_MOFED", []string{"/dev/infiniband/uverbs*", "/dev/infiniband/rdma_cm"}, nil},
		{"nvswitch", "NVIDIA_NVSWITCH", []string{"/dev/nvidia-nvswitch*"}, nil},
		{"imex", "NVIDIA_IMEX_CHANNELS", nil, nil},
		{"mig-config", "NVIDIA_MIG_CONFIG_DEVICES", []string{"/dev/nvidia-caps/nvidia-cap1"}, nil},
		{"mig-monitor", "NVIDIA_MIG_MONITOR_DEVICES", []string{"/dev/nvidia-caps/nvidia-cap2"}, nil},
	}
}

// addFeatures serves each variable that is set, or refuses the start. It comes after the extras,
// since a feature whose nodes are all in policy.extra_nodes needs nothing more.
func addFeatures(plan *devices.Plan, cfg *config.Config, options Options) error {
	for _, f := range features() {
		value := strings.ToLower(strings.TrimSpace(environ.Get(options.Env, f.variable)))
		if slices.Contains([]string{"", "disabled", "false", "0", "none", "void"}, value) && (value != "0" || f.name != "imex") {
			continue
		}
		if err := f.add(plan, cfg, value, options.FixedNodes); err != nil {
			return fmt.Errorf("%s=%.60s: %w", f.variable, value, err)
		}
	}
	return nil
}

func (f feature) add(plan *devices.Plan, cfg *config.Config, value string, fixedNodes bool) error {
	nodes, err := f.find(cfg, value)
	if err != nil {
		return err
	}
	missing := slices.ContainsFunc(nodes, func(node devices.Node) bool { return !slices.Contains(plan.Rules, node.Rule()) })
	allowed := slices.Contains(cfg.Policy.AllowFeatures, f.name)
	switch {
	case missing && !allowed:
		return fmt.Errorf("this host does not allow that; unset the variable, or add %q to policy.allow_features", f.name)
	case missing && fixedNodes:
		return fmt.Errorf("a CDI name cannot bring more device nodes; use accelgate-runtime, or list %s in policy.extra_nodes", nodes[0].Path)
	}
	for _, path := range f.mounts {
		if root := sysfs.Root(cfg.Discovery.DriverRoot); allowed && root.Exists(path) {
			plan.AddMount(devices.Mount{Source: root.Path(path), Destination: path})
		}
	}
	return plan.AddNodes(nodes, nil)
}

// find lists the nodes that a variable's value asks for.
func (f feature) find(cfg *config.Config, value string) (nodes []devices.Node, err error) {
	patterns, each := f.nodes, false
	switch want := map[bool]string{true: "all", false: "enabled"}[strings.HasPrefix(f.name, "mig-")]; {
	case f.name == "imex" && value == "all":
		patterns = []string{imexChannels + "*"}
	case f.name == "imex":
		for channel := range strings.FieldsFuncSeq(value, func(r rune) bool { return r == ',' || r == ' ' }) {
			number, err := strconv.ParseUint(strings.TrimPrefix(channel, "channel"), 10, 20)
			if err != nil {
				return nil, fmt.Errorf("%.20q is not a channel; write numbers, such as 0,1", channel)
			}
			if pattern := fmt.Sprint(imexChannels, number); !slices.Contains(patterns, pattern) {
				patterns, each = append(patterns, pattern), true
			}
			if len(patterns) > maxChannels {
				return nil, fmt.Errorf("that is more than the limit of %d channels; ask for fewer", maxChannels)
			}
		}
	case value != want:
		return nil, fmt.Errorf("the only value is %q; write that, or unset the variable", want)
	}
	for _, pattern := range patterns {
		found, err := matchingNodes(cfg.Node(pattern))
		if err != nil {
			return nil, err
		} else if each && len(found) == 0 {
			return nil, fmt.Errorf("this host has no %s; create that channel, or ask for another", pattern)
		}
		nodes = append(nodes, found...)
	}
	if len(nodes) == 0 {
		return nil, fmt.Errorf("this host has no %s; load its driver, or unset the variable", strings.Join(patterns, " or "))
	}
	return nodes, nil
}
