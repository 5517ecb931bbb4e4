package plan

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/inventory/sysfs"
	"accelgate/internal/sys/safefs"
)

// addExtras skips a pattern that matches nothing, so that one config
// serves hosts with and without an adapter. A plain path must exist.
func addExtras(plan *devices.Plan, cfg *config.Config, inv devices.Inventory) error {
	for _, entry := range cfg.Policy.ExtraNodes {
		if err := addExtraNodes(plan, cfg.Node(entry), inv, sysfs.Root(cfg.Discovery.Root)); err != nil {
			return fmt.Errorf("policy.extra_nodes: %w", err)
		}
	}
	for _, entry := range cfg.Policy.ExtraMounts {
		if err := addExtraMounts(plan, cfg.Mount(entry)); err != nil {
			return fmt.Errorf("policy.extra_mounts: %w", err)
		}
	}
	return nil
}

// addExtraNodes never adds an accelerator's own node: "/dev/nvidia*" must not open every GPU.
func addExtraNodes(plan *devices.Plan, entry devices.Node, inv devices.Inventory, host sysfs.Root) error {
	owners := map[string]devices.Device{}
	for _, device := range inv.Stat().Devices {
		for _, node := range device.Nodes {
			owners[node.Rule()] = device
		}
	}
	if !isPattern(entry.Path) {
		node, err := entry.Stat()
		if owner, owned := owners[node.Rule()]; err == nil && owned {
			return fmt.Errorf("%q belongs to %s; remove it from the list, and request that device", node.Source(), owner)
		}
		return plan.AddNodes([]devices.Node{entry}, nil)
	}
	nodes, err := matchingNodes(entry)
	if err != nil {
		return err
	}
	isAccelerator := host.AcceleratorNodes()
	nodes = slices.DeleteFunc(nodes, func(node devices.Node) bool {
		_, owned := owners[node.Rule()]
		return owned || isAccelerator(node)
	})
	if len(nodes) > 0 && len(inv.Problems) > 0 {
		return fmt.Errorf("%q could match an accelerator that discovery missed (%s); "+
			"fix that and run accelgate refresh, or list each node by its path", entry.Path, inv.Problems[0])
	}
	return plan.AddNodes(nodes, nil)
}

func matchingNodes(pattern devices.Node) (nodes []devices.Node, err error) {
	paths, err := filepath.Glob(pattern.Source())
	if err != nil {
		return nil, fmt.Errorf("%q: %w", pattern.Path, err)
	}
	root := strings.TrimSuffix(pattern.Source(), pattern.Path)
	for _, path := range paths {
		node := devices.Node{Path: strings.TrimPrefix(path, root)}
		if root != "" {
			node.HostPath = path
		}
		// A pattern also matches directories, such as by-path.
		if node, err := node.Stat(); err == nil {
			nodes = append(nodes, node)
		}
	}
	return nodes, nil
}

func addExtraMounts(plan *devices.Plan, entry devices.Mount) error {
	mounts := []devices.Mount{entry}
	if isPattern(entry.Source) {
		paths, err := filepath.Glob(entry.Source)
		if err != nil {
			return fmt.Errorf("%q: %w", entry.Source, err)
		}
		mounts = nil
		for _, path := range paths {
			mounts = append(mounts, devices.Mount{Source: path, Destination: path})
		}
	} else if _, err := os.Stat(entry.Source); err != nil {
		return fmt.Errorf("%w; create it, or remove it from the list", err)
	}
	for _, mount := range mounts {
		if err := checkLinks(mount.Source); err != nil {
			return err
		}
		plan.AddMount(mount)
	}
	return nil
}

// checkLinks refuses a path that leads through another user's symbolic link. Any user
// can create /tmp/nvidia-mps, and as a link to / it would show the host's files to a container.
func checkLinks(path string) error {
	dir, name, err := safefs.OpenParent(safefs.Resolve(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	if info, err := os.Lstat(dir.Handle() + "/" + name); err == nil && info.Mode().Type() == fs.ModeSymlink {
		return fmt.Errorf("%q %w", path, safefs.ErrLink)
	}
	return nil
}

func isPattern(path string) bool { return strings.ContainsAny(path, "*?[") }
