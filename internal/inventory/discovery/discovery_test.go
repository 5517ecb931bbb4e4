package discovery

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/inventory/sysfs"
	"accelgate/internal/testrig/machine"
)

func TestEveryProviderOfTheConfigExists(t *testing.T) {
	names := []string{"auto"}
	for _, p := range providers() {
		names = append(names, p.names...)
	}
	if slices.Sort(names); !slices.Equal(names, slices.Sorted(slices.Values(config.Providers()))) {
		t.Errorf("the providers are %q, but the config takes %q", names, config.Providers())
	}
}

func TestAProviderStuckInItsDriverMovesNoIndex(t *testing.T) {
	cfg := config.Default()
	cfg.DataDir = t.TempDir()
	h := host{cfg, sysfs.Root(t.TempDir())}
	synctest.Test(t, func(t *testing.T) {
		finds := func(name, address string, wait <-chan struct{}) provider {
			return provider{names: []string{name}, discover: func(context.Context, host) devices.Inventory {
				<-wait
				return devices.Inventory{Devices: []devices.Device{{Kind: devices.GPU, PCI: address, Model: "a\x1b[2J\nb"}}}
			}}
		}
		now, later := make(chan struct{}), make(chan struct{})
		close(now)
		defer close(later)
		run(t.Context(), h, []provider{finds("first", "0000:01:00.0", now), finds("second", "0000:02:00.0", now)})
		got := run(t.Context(), h, []provider{finds("first", "0000:01:00.0", later), finds("second", "0000:02:00.0", now)}).Devices
		if len(got) != 2 || !strings.Contains(got[0].Problem, "the first provider timed out") ||
			got[1].Index != 1 || got[1].Problem != "" || got[1].Model != `a\x1b[2J b` {
			t.Errorf("got %#v", got)
		}
	})
}

func TestADamagedLastKnownListIsReplaced(t *testing.T) {
	m := machine.New(t)
	m.AddAMD(machine.AMD{Address: "0000:10:00.0"})
	cfg := config.Default()
	cfg.DataDir, cfg.Discovery.Root = t.TempDir(), m.Root
	if err := os.WriteFile(cfg.DataDir+"/roster.json", []byte(`{"dev`), 0o644); err != nil {
		t.Fatal(err)
	}
	Run(t.Context(), cfg)
	m.Unbind("0000:10:00.0")
	m.Remove("/sys/bus/pci/devices/0000:10:00.0")
	if got := Run(t.Context(), cfg).Devices; len(got) != 1 || !strings.Contains(got[0].Problem, "has left") {
		t.Errorf("got %#v", got)
	}
}

func TestDriverless(t *testing.T) {
	m := machine.New(t)
	m.AddBMC("0000:02:00.0")
	m.AddAMD(machine.AMD{Address: "0000:03:00.0"})
	m.AddXilinx(machine.Xilinx{Address: "0000:04:00.1"})
	m.Unbind("0000:04:00.1")
	m.AddPCI(machine.PCI{Address: "0000:05:00.0", Vendor: 0x10de, Device: 0x20b0, Class: 0x030200, Driver: "nouveau"})
	m.AddPCI(machine.PCI{Address: "0000:05:00.1", Vendor: 0x10de, Device: 0x1aef, Class: 0x040300})
	cfg := config.Default()
	cfg.Discovery.Root = m.Root
	const want = "[{0000:04:00.1 fpga xilinx 10ee:5005  xocl} {0000:05:00.0 gpu nvidia 10de:20b0 nouveau nvidia}]"
	if got := fmt.Sprint(Driverless(cfg)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
