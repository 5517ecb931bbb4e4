package machine

import (
	"fmt"
	"strconv"
)

// AMD is a GPU driven by amdgpu.
type AMD struct {
	Address    string
	UniqueID   uint64
	Partitions int // an MI300's compute partitions; 0 for a GPU that has none
}

// AddAMD adds a GPU, its KFD topology nodes and /dev/kfd. It returns one render node per partition.
func (m *Machine) AddAMD(card AMD) []string {
	dir := m.AddPCI(PCI{Address: card.Address, Vendor: 0x1002, Device: 0x740f, Class: 0x038000, Driver: "amdgpu"})
	m.Write(dir+"/product_name", "AMD Instinct MI210\n")
	m.Write(dir+"/mem_info_vram_total", "68702699520\n")
	if m.kfd == 0 {
		m.publish("/sys/class/kfd/kfd", "/dev/kfd", "kfd", 0)
		m.restrictToRenderGroup("/dev/kfd")
		m.addKFDNode("cpu_cores_count 64\nsimd_count 0\nlocation_id 0\ndomain 0\ndrm_render_minor 0\n")
	}
	var domain, bus, slot, function int
	_, err := fmt.Sscanf(card.Address, "%x:%x:%x.%x", &domain, &bus, &slot, &function)
	m.check(err)

	minors := []int{m.addDRM(dir)}
	if card.Partitions > 0 {
		modes := map[int]string{1: "SPX", 2: "DPX", 4: "QPX", 8: "CPX"}
		m.Write(dir+"/current_compute_partition", modes[card.Partitions]+"\n")
		// The driver makes all seven platform devices, whatever the mode.
		for range 7 {
			minors = append(minors, m.addDRM(fmt.Sprintf("/sys/devices/platform/amdgpu_xcp_%d", m.cards)))
		}
		minors = minors[:card.Partitions]
	}
	var nodes []string
	for partition, minor := range minors {
		node := m.addKFDNode(fmt.Sprintf(
			"cpu_cores_count 0\nsimd_count 416\nlocation_id %d\ndomain %d\ndrm_render_minor %d\nhive_id 0\nunique_id %d\n",
			bus<<8|slot<<3|function|partition, domain, minor, card.UniqueID))
		m.Write(node+"/mem_banks/0/properties", fmt.Sprintf("heap_type 1\nsize_in_bytes %d\n", 68702699520/len(minors)))
		nodes = append(nodes, "/dev/dri/renderD"+strconv.Itoa(minor))
	}
	return nodes
}

func (m *Machine) addKFDNode(properties string) string {
	node := fmt.Sprintf("/sys/class/kfd/kfd/topology/nodes/%d", m.kfd)
	m.kfd++
	m.Write(node+"/properties", properties)
	m.Write("/sys/class/kfd/kfd/topology/generation_id", strconv.Itoa(m.kfd)+"\n")
	return node
}

// AddIntelGPU adds a GPU driven by "i915" or "xe", and returns its render node.
// The one at 0000:00:02.0 is the processor's own.
func (m *Machine) AddIntelGPU(address, driver string) string {
	dir := m.AddPCI(PCI{Address: address, Vendor: 0x8086, Device: 0x56c0, Class: 0x030000, Driver: driver})
	m.Write(dir+"/sriov_numvfs", "0\n")
	return "/dev/dri/renderD" + strconv.Itoa(m.addDRM(dir))
}
