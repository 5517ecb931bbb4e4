package plan

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"accelgate/config"
	"accelgate/devices"
)

// addExtras skips a pattern that matches nothing, so that one config
// serves hosts with and without an adapter. A plain path must exist.
func addExtras(plan *devices.Plan, cfg *config.Config, inv devices.Inventory) error {
	for _, entry := range cfg.Policy.ExtraNodes {
		if err := addExtraNodes(plan, cfg.Node(entry), inv); err != nil {
			return fmt.Errorf("policy.extra_nodes: %w", err)
		}
	}
	for _, entry := range cfg.Policy.ExtraMounts {
		mount := cfg.Mount(entry)
		if !isPattern(mount.Source) {
			if _, err := os.Stat(mount.Source); err != nil {
				return fmt.Errorf("policy.extra_mounts: %w; create it, or remove it from the list", err)
			}
			plan.AddMount(mount)
			continue
		}
		paths, err := filepath.Glob(mount.Source)
		if err != nil {
			return fmt.Errorf("policy.extra_mounts: %q: %w", entry, err)
		}
		for _, path := range paths {
			plan.AddMount(devices.Mount{Source: path, Destination: path})
		}
	}
	return nil
}

// addExtraNodes never adds an accelerator's own node: "/dev/nvidia*" must not open every GPU.
func addExtraNodes(plan *devices.Plan, entry devices.Node, inv devices.Inventory) error {
	owners := map[string]devices.Device{}
	for _, device := range inv.Examine().Devices {
		for _, node := range device.Nodes {
			owners[node.Rule()] = device
		}
	}
	if !isPattern(entry.Path) {
		node, err := entry.Examine()
		if owner, owned := owners[node.Rule()]; err == nil && owned {
			return fmt.Errorf("%q belongs to %s; remove it from the list, and request that device", node.Source(), owner)
		}
		return plan.AddNodes([]devices.Node{entry}, nil)
	}
	paths, err := filepath.Glob(entry.Source())
	if err != nil {
		return fmt.Errorf("%q: %w", entry.Path, err)
	}
	root := strings.TrimSuffix(entry.Source(), entry.Path)
	var nodes []devices.Node
	for _, path := range paths {
		node := devices.Node{Path: strings.TrimPrefix(path, root)}
		if root != "" {
			node.HostPath = path
		}
		// A pattern also matches directories, such as by-path.
		if node, err := node.Examine(); err == nil {
			if _, owned := owners[node.Rule()]; !owned {
				nodes = append(nodes, node)
			}
		}
	}
	return plan.AddNodes(nodes, nil)
}

func isPattern(path string) bool { return strings.ContainsAny(path, "*?[") }
