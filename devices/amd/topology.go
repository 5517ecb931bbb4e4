package amd

import (
	"fmt"
	"path"
	"slices"
	"strconv"

	"accelgate/internal/inventory/sysfs"
)

const (
	topologyDir = "/sys/class/kfd/kfd/topology"
	linkXGMI    = "11"
)

// An agent is a GPU or a partition in the topology of the compute driver, KFD.
type agent struct {
	number      string
	renderMinor uint64
	// slot is the PCI address without its function, in whose bits KFD counts partitions.
	slot     string
	uniqueID uint64
	memory   uint64
	peers    []string // the numbers of the agents that XGMI leads to
}

func readTopology(root sysfs.Root) []agent {
	var agents []agent
	for _, dir := range root.Glob(topologyDir + "/nodes/*") {
		properties := root.Table(dir+"/properties", " ")
		location := decimal(properties["location_id"])
		found := agent{
			number: path.Base(dir), renderMinor: decimal(properties["drm_render_minor"]), uniqueID: decimal(properties["unique_id"]),
			slot: fmt.Sprintf("%04x:%02x:%02x", decimal(properties["domain"]), location>>8&0xff, location>>3&0x1f),
		}
		for _, bank := range root.Glob(dir + "/mem_banks/*/properties") {
			found.memory += decimal(root.Table(bank, " ")["size_in_bytes"])
		}
		for _, file := range root.Glob(dir + "/io_links/*/properties") {
			if link := root.Table(file, " "); link["type"] == linkXGMI {
				found.peers = append(found.peers, link["node_to"])
			}
		}
		if found.renderMinor > 0 { // processors are agents too
			agents = append(agents, found)
		}
	}
	return agents
}

func decimal(text string) uint64 {
	value, _ := strconv.ParseUint(text, 10, 64)
	return value
}

func (a agent) renderNode() string { return fmt.Sprintf("/dev/dri/renderD%d", a.renderMinor) }

// id is spelled as rocminfo spells it.
func (a agent) id() string {
	if a.uniqueID == 0 {
		return ""
	}
	return fmt.Sprintf("GPU-%016x", a.uniqueID)
}

func (a agent) links(agents []agent) map[string]int {
	links := map[string]int{}
	for _, other := range agents {
		if other.slot != a.slot && slices.Contains(a.peers, other.number) {
			links[other.slot+".0"] = 1
		}
	}
	return links
}
