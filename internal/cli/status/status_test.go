package status

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/grant"
	"accelgate/internal/grant/lease"
	"accelgate/internal/testrig"
)

// newHost has GPUs whose nodes no driver answers, so that no process has one open.
func newHost(t *testing.T, gpus int) (*config.Config, devices.Inventory) {
	cfg, dir, major := config.Default(), testrig.Dir(t), testrig.FreeMajor(t)
	cfg.StateDir, cfg.DataDir = dir+"/state", dir+"/data"
	var inv devices.Inventory
	for i := range gpus {
		id := fmt.Sprint("GPU-", i)
		testrig.Mknod(t, dir+"/"+id, major, uint32(i))
		inv.Devices = append(inv.Devices, devices.Device{Kind: devices.GPU, Index: i, ID: id,
			Nodes: []devices.Node{{Path: dir + "/" + id}}})
	}
	return cfg, inv
}

func take(t *testing.T, cfg *config.Config, inv devices.Inventory, name, text string) {
	t.Helper()
	request, err := devices.ParseRequest(text)
	testrig.Check(t, err)
	_, err = grant.Take(cfg, inv, request, lease.Holder{Key: name, Container: name, Pid: os.Getpid()})
	testrig.Check(t, err)
}

// wantRows takes each device as "DEVICE STATE HOLDERS".
func wantRows(t *testing.T, cfg *config.Config, inv devices.Inventory, want ...string) {
	t.Helper()
	report, err := Gather(cfg, inv)
	testrig.Check(t, err)
	var got []string
	for _, device := range report.Devices {
		row := fmt.Sprint(device, " ", device.State)
		for _, holder := range device.Holders {
			row += " " + holder.Container
		}
		got = append(got, row)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEachDeviceHasTheFirstStateThatApplies(t *testing.T) {
	cfg, inv := newHost(t, 6)
	take(t, cfg, inv, "a", "gpu=0+exclusive")
	take(t, cfg, inv, "b", "gpu=1-3")
	take(t, cfg, inv, "c", "gpu=1")
	testrig.Check(t, lease.DrainDevices(cfg, inv.Devices[2:3], "root", ""))
	inv.Devices[2].Problem, inv.Devices[3].Problem = "hot", "hot"
	cfg.Policy.Allowed = "gpu=5"
	wantRows(t, cfg, inv, "gpu=0 exclusive a", "gpu=1 shared b c", "gpu=2 drained b", "gpu=3 unusable b", "gpu=4 forbidden",
		"gpu=5 free")
}

func TestLeasesAndDrainsFollowTheirDevicesWhenIndicesShift(t *testing.T) {
	cfg, inv := newHost(t, 3)
	take(t, cfg, inv, "a", "gpu=0")
	take(t, cfg, inv, "b", "gpu=2")
	testrig.Check(t, lease.DrainDevices(cfg, inv.Devices[1:2], "root", ""))
	inv.Devices = inv.Devices[2:]
	inv.Devices[0].Index = 0
	wantRows(t, cfg, inv, "gpu=0 shared b", "gpu=0 missing a", "gpu=1 missing")
}

func TestMetricsEscapeLabelsAndRepeatNoSeries(t *testing.T) {
	held := &Lease{Container: "a\"b\\c", User: "0", Devices: []Held{{Name: Name{Kind: devices.GPU, Index: 1, Slice: new(2)}}}}
	text := Report{Leases: []*Lease{held, held}}.Prometheus()
	const series = `accelgate_lease_start_time_seconds{kind="gpu",index="1:2",id="",container="a\"b\\c",user="0"} `
	if strings.Count(text, series) != 1 || !strings.Contains(text, "\naccelgate_leases 2\n") {
		t.Errorf("want two leases, and once %s in:\n%s", series, text)
	}
}
