package plan

import (
	"fmt"
	"strings"
	"testing"

	"accelgate/config"
	"accelgate/devices"
)

// Nodes that every Linux has stand for two FPGAs, a management node and a control node.
func twoFPGAs() devices.Inventory {
	return devices.Inventory{
		Devices: []devices.Device{
			{Kind: devices.FPGA, Index: 0,
				Nodes: []devices.Node{{Path: "/dev/null"}, {Path: "/dev/full", Capabilities: []string{"reprogram"}}}},
			{Kind: devices.FPGA, Index: 1, Nodes: []devices.Node{{Path: "/dev/urandom"}}},
		},
		Drivers: []devices.Driver{
			{Kind: devices.FPGA, Nodes: []devices.Node{{Path: "/dev/zero"}}},
			{Kind: devices.GPU, Problem: "another kind's problem"},
		},
	}
}

func TestWhatGoesWithADevice(t *testing.T) {
	for policy, want := range map[string]string{
		``:                                     "[c 1:3 rw c 1:5 rw]",
		`reprogram = "fpga=1"`:                 "[c 1:3 rw c 1:5 rw]",
		`reprogram = "fpga=all"`:               "[c 1:3 rw c 1:7 rw c 1:5 rw]",
		`extra_nodes = ["/dev/no-adapter/*"]`:  "[c 1:3 rw c 1:5 rw]",
		`extra_nodes = ["/dev/*random"]`:       "[c 1:3 rw c 1:5 rw c 1:8 rw]",
		`extra_nodes = ["/dev/urandom"]`:       "belongs to fpga=1",
		`extra_nodes = ["/dev/no-adapter"]`:    "is missing",
		`extra_mounts = ["/no/such/topology"]`: "remove it from the list",
	} {
		cfg, err := config.Parse("config.toml", "[policy]\n"+policy)
		if err != nil {
			t.Fatal(err)
		}
		inv := twoFPGAs()
		plan, err := Build(cfg, inv, inv.Devices[:1], Options{})
		got := fmt.Sprint(plan.Rules)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s gave %s; want %s", policy, got, want)
		}
		if plan, err := Build(cfg, inv, nil, Options{}); err != nil || len(plan.Nodes)+len(plan.Mounts)+len(plan.Env) > 0 {
			t.Errorf("%s gave %+v, %v with no device", policy, plan, err)
		}
	}
}
