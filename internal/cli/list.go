package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"accelgate/devices"
)

func listCommand() *cli.Command {
	return &cli.Command{
		Name:  "list",
		Usage: "show this host's GPUs and FPGAs",
		Description: `The first column is the request that names a device. One that cannot be
used keeps its index, and is shown with the reason.

Examples:
  accelgate list
  accelgate list --json`,
		Flags: []cli.Flag{jsonFlag()},
		Action: func(c *cli.Context) error {
			cfg, err := loadConfig(c)
			if err != nil {
				return err
			}
			inv, err := loadInventory(c, cfg)
			if err != nil {
				return err
			}
			return printInventory(c, inv.Stat())
		},
	}
}

// printInventory fails if discovery failed and found nothing: an empty list would look like a host with no device.
func printInventory(c *cli.Context, inv devices.Inventory) error {
	if len(inv.Devices) == 0 && len(inv.Problems) > 0 {
		return fmt.Errorf("no device was found: %s", strings.Join(inv.Problems, "; "))
	}
	warn(c, inv.Problems...)
	for _, driver := range inv.Drivers {
		if driver.Problem != "" {
			warn(c, driver.Vendor+" driver: "+driver.Problem)
		}
	}
	if c.Bool("json") {
		return jsonTo(c).Encode(struct {
			Devices  []devices.Device `json:"devices"`
			Problems []string         `json:"problems,omitempty"`
		}{inv.Devices, inv.Problems})
	}
	if len(inv.Devices) == 0 {
		_, err := fmt.Fprintln(c.App.Writer, "No GPU or FPGA was found. If this host has one, run: accelgate doctor")
		return err
	}
	rows := [][]string{{"DEVICE", "VENDOR", "MODEL", "ID", "PCI", "MEMORY", "NUMA", "NODES", "STATE"}}
	for _, device := range inv.Devices {
		rows = append(rows, deviceRow(device))
	}
	return printTable(c.App.Writer, rows)
}

func deviceRow(device devices.Device) []string {
	var memory, numa string
	if device.MemoryBytes > 0 {
		memory = fmt.Sprintf("%d MiB", device.MemoryBytes>>20)
	}
	if device.NUMANode != nil {
		numa = strconv.Itoa(*device.NUMANode)
	}
	var nodes []string
	for _, node := range device.Nodes {
		nodes = append(nodes, node.Path)
	}
	state := "usable"
	if !device.Usable {
		state = "unusable: " + device.Problem
	}
	id := cmp.Or(device.ID, device.Name)
	return []string{device.String(), device.Vendor, device.Model, id, device.PCI, memory, numa, strings.Join(nodes, ","), state}
}
