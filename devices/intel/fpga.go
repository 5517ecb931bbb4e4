package intel

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"accelgate/devices"
	"accelgate/internal/inventory/sysfs"
	"accelgate/internal/inventory/vendortool"
)

// FPGAOptions say where to look for FPGAs, and what to query.
type FPGAOptions struct {
	// Root holds /sys and /dev.
	Root string
	// Ports lists the ports in sysfs, also those that aocl does not know.
	Ports bool
	// AOCL enables querying aocl. If it fails, the FPGAs are unusable.
	AOCL bool
	// AOCLIfPresent enables querying aocl if it is installed and the host has an FPGA.
	AOCLIfPresent bool
	// AOCLPath is the program or its directory; it is looked for if empty.
	AOCLPath string
}

// DiscoverFPGAs lists the FPGAs, under aocl's names where it gives them.
func DiscoverFPGAs(ctx context.Context, options FPGAOptions) devices.Inventory {
	root := sysfs.Root(options.Root)
	inv := devices.Inventory{Watch: []devices.Watch{
		root.WatchContent("/sys/class/fpga"), root.WatchContent("/sys/class/fpga_region"),
	}}
	ports, others := readPorts(root), alteraBoards(root)
	program := vendortool.Locate(options.AOCLPath, "aocl", root)
	if !options.AOCL && (!options.AOCLIfPresent || program == "" || len(ports)+len(others) == 0) {
		for _, found := range ports {
			inv.Devices = append(inv.Devices, found.Device)
		}
		return inv
	}
	inv.Watch = append(inv.Watch, devices.Watch{Path: program}, root.WatchContent("/proc/devices"))
	boards, err := diagnose(ctx, program)
	absence := "aocl diagnose does not list it; install its board support package, or see why in dmesg"
	if err != nil {
		absence = "aocl: " + err.Error()
		inv.Problems = []string{absence}
	}
	var unmatched []port
	inv.Devices, unmatched = matchPorts(root, boards, append(ports, others...))
	for _, found := range unmatched {
		if len(found.Nodes) == 0 || !options.Ports || options.AOCL && err != nil {
			found.Problem = cmp.Or(found.Problem, absence)
		}
		inv.Devices = append(inv.Devices, found.Device)
	}
	return inv
}

func diagnose(ctx context.Context, program string) ([]board, error) {
	// aocl is a script in the bin directory of the SDK, which it finds by these.
	sdk, _ := filepath.EvalSymlinks(program)
	sdk = filepath.Dir(filepath.Dir(sdk))
	env := []string{"INTELFPGAOCLSDKROOT=" + sdk, "ALTERAOCLSDKROOT=" + sdk}
	output, err := vendortool.Text(ctx, "discovery.aocl", program, env, "diagnose")
	// One faulty board fails the program, which still reports the rest.
	if boards := parseDiagnose(output); len(boards) > 0 {
		return boards, nil
	}
	if err != nil && output == "" {
		return nil, err
	}
	output = strings.TrimSpace(output)
	return nil, fmt.Errorf("no board is in the output of %s diagnose, which ends %q; run it by hand",
		program, output[max(len(output)-200, 0):])
}

// matchPorts gives each board its port, and returns the ports that are left.
func matchPorts(root sysfs.Root, boards []board, ports []port) (found []devices.Device, unmatched []port) {
	matched := make([]*port, len(boards))
	for _, fits := range []func(board, port) bool{
		func(b board, p port) bool {
			return p.objectID != "" && strings.HasSuffix(b.physical, "_"+p.objectID) && (b.address == "" || b.address == p.PCI)
		},
		func(b board, p port) bool { return b.address == p.PCI },
		// A board that failed has no address, but if one FPGA is left, it is that.
		func(b board, _ port) bool { return b.address == "" && !b.passed() && len(ports) == 1 },
	} {
		for i, b := range boards {
			if at := slices.IndexFunc(ports, func(p port) bool { return fits(b, p) }); at >= 0 && matched[i] == nil {
				matched[i] = new(ports[at])
				ports = slices.Delete(ports, at, at+1)
			}
		}
	}
	for i, b := range boards {
		found = append(found, b.device(root, cmp.Or(matched[i], &port{}).Device))
	}
	return found, ports
}

func (b board) device(root sysfs.Root, fpga devices.Device) devices.Device {
	fpga.Kind, fpga.Vendor, fpga.Name, fpga.ID, fpga.PCI = devices.FPGA, vendor, b.name, b.physical, cmp.Or(b.address, fpga.PCI)
	if b.passed() {
		fpga.Model = cmp.Or(modelPattern.ReplaceAllString(b.details, ""), fpga.Model)
	} else {
		fpga.Problem = fmt.Sprintf("aocl diagnose reports %q for it; run aocl diagnose %s",
			strings.TrimSpace(b.status+" "+b.details), b.name)
	}
	if len(fpga.Nodes) > 0 {
		return fpga
	}
	// A maker's own driver names the node as the board. A PAC's cannot be guessed.
	node := root.Node("/dev/" + b.physical)
	if examined, err := node.Stat(); err == nil {
		fpga.Minor = new(int(examined.Minor))
	} else if !strings.HasPrefix(b.physical, "acl") {
		fpga.Problem = cmp.Or(fpga.Problem, fmt.Sprintf("sysfs has no FPGA port at %s; load dfl-pci or intel-fpga-pci",
			cmp.Or(fpga.PCI, "its address")))
		return fpga
	}
	fpga.Nodes = []devices.Node{node}
	return fpga
}
