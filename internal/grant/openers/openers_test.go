package openers

import (
	"fmt"
	"testing"

	"accelgate/devices"
)

func TestOnlyANodeOfOnePhysicalDeviceShowsItsUse(t *testing.T) {
	own, instance, common := devices.Node{Major: 195}, devices.Node{Major: 236, Minor: 12}, devices.Node{Major: 195, Minor: 255}
	owners := nodeOwners([]devices.Device{
		{Kind: devices.GPU, Nodes: []devices.Node{own, common}},
		{Kind: devices.GPU, Slice: new(0), Nodes: []devices.Node{instance, own}},
		{Kind: devices.GPU, Index: 1, Nodes: []devices.Node{common, {Path: "/missing"}}},
	})
	if got, want := fmt.Sprint(owners), "map[{195 0 false}:0 {236 12 false}:1]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
